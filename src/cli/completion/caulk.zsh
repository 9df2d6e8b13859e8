#compdef caulk
# Completion for caulk in zsh. The executable says what may come next.
_caulk() {
    local line
    local -a candidates
    for line in ${(f)"$(${~words[1]} completion --words "${(@)words[2,CURRENT]}" 2>/dev/null)"}; do
        case $line in
            :files) compset -P '--[^=]##='; _files; return ;;
            :folders) _files -/; return ;;
            :commands) _command_names -e; return ;;
            *) candidates+=("${${line/$'\t'/:}%:}") ;;
        esac
    done
    _describe caulk candidates
}
# This file is either found on fpath, as _caulk, or evaluated.
if [[ $funcstack[1] == _caulk ]]; then
    _caulk "$@"
else
    compdef _caulk caulk
fi
