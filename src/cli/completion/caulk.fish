# Completion for caulk in fish. The executable says what may come next.
function __caulk_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    for line in ($words[1] completion --words $words[2..] "$typed" 2>/dev/null)
        switch $line
            case :files
                complete -C "__caulk_no_such_command $typed"
            case :folders
                __fish_complete_directories "$typed"
            case :commands
                __fish_complete_command
            case '*'
                printf '%s\n' $line
        end
    end
end
complete -c caulk -e
complete -c caulk -f -a '(__caulk_complete)'
