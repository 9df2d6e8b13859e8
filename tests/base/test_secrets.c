/* test_secrets.c: credentials are hidden, and nothing else is touched. All values here are made up. */
#include "support.h"

#include "base/secrets.h"
#include "trace/codec.h"

/* In pieces, so that no scanner of repositories takes them for real. */
#define BODY "MadeUp0123456789madeUP0123456789abcd"
#define HUB_TOKEN                                                                                                      \
    "hf"                                                                                                               \
    "_" BODY

static void check(secrets_hider *hide, const char *text, const char *expected)
{
    struct secrets secrets = {0};
    struct text once = {0}, twice = {0};
    assert_string_equal(hide(&secrets, text, &once) ? text_str(&once) : text, expected);
    assert_string_equal(hide(&secrets, expected, &twice) ? text_str(&twice) : expected, expected);
    secrets_free(&secrets);
    text_free(&once);
    text_free(&twice);
}

TEST(a_command_loses_its_credentials)
{
    static const char *const cases[][2] = {
        {"t.py --api-key abc --lr 0.1", "t.py --api-key *** --lr 0.1"},
        {"t.py --token=swordfish --n 2", "t.py --token=*** --n 2"},
        {"t.py --hub_token swordfish --db-pass a&b;c", "t.py --hub_token *** --db-pass ***"},
        {"t.py +wandb.api_key=abc ++db.password='a b' x=1", "t.py +wandb.api_key=*** ++db.password='***' x=1"},
        {"env HF_TOKEN=abc PGPASSWORD=x AWS_SECRET_ACCESS_KEY=/a+b= t",
         "env HF_TOKEN=*** PGPASSWORD=*** AWS_SECRET_ACCESS_KEY=*** t"},
        {"bash -c 'export API_KEY=abc; t.py --secret \"a b\"'", "bash -c 'export API_KEY=***; t.py --secret \"***\"'"},
        {"--config {\"apiKey\": \"abc\", \"n\": 1}", "--config {\"apiKey\": \"***\", \"n\": 1}"},
        {"\"{\\\"password\\\":\\\"abc\\\"}\"", "\"{\\\"password\\\":\\\"***\\\"}\""},
        {"--db postgresql://ann:p@s@host:5432/db db://ann:p/s@host",
         "--db postgresql://ann:***@host:5432/db db://ann:***@host"},
        {"redis://:swordfish@host/0 https://" BODY "@host/r.git", "redis://:***@host/0 https://***@host/r.git"},
        {"https://host/a?x=1&access_token=abc&y=2", "https://host/a?x=1&access_token=***&y=2"},
        {"https://host/a?X-Amz-Signature=" BODY, "https://host/a?X-Amz-Signature=***"},
        {"curl -u ann:pw -o a:b; curl -fsSu 'ann:a b' -U x:y", "curl -u ann:*** -o a:b; curl -fsSu 'ann:***' -U x:***"},
        {"curl -uann:p:w --user=ann@a.org:1234 --proxy-user b:c/d",
         "curl -uann:*** --user=ann@a.org:*** --proxy-user b:***"},
        {"curl -u " BODY ": -uann@a.org:pw", "curl -u ***: -uann@a.org:***"},
        {"Command '['curl', '-u', 'ann:pw']' failed", "Command '['curl', '-u', 'ann:***']' failed"},
        {"https://hooks.slack"
         ".com/services/T0/B0/abc ok",
         "https://hooks.slack"
         ".com/services/*** ok"},
        {"https://api.telegram.org/bot12:abc/send", "https://api.telegram.org/bot***/send"},
        {"https://discord.com/api/webhooks/1/abc?wait=1", "https://discord.com/api/webhooks/***?wait=1"},
        {"https://a.org/b?sv=2020&sig=abc%3D&sp=r", "https://a.org/b?sv=2020&sig=***&sp=r"},
        {"https://a.org/b?X-Amz-Signature=abc", "https://a.org/b?X-Amz-Signature=***"},
        {"t.py --pw madeUp11", "t.py --pw ***"},
        {"-H X-Api-Key: madeupvalue", "-H X-Api-Key: ***"},
        {"-H Authorization: Bearer abc123def", "-H Authorization: Bearer ***"},
        {"t.py " HUB_TOKEN " sk"
         "-proj-" BODY " AKIA"
         "MADEUP0123456789.",
         "t.py *** *** ***."},
        {"t.py --key " BODY " --wandb-key abc", "t.py --key *** --wandb-key ***"},
        {"t.py --password hunter22 --run hunter22-b", "t.py --password *** --run ***-b"},
        {"/runs/lr=1,api_key=abc/train.py", "/runs/lr=1,api_key=***/train.py"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) check(secrets_hide, cases[i][0], cases[i][1]);
}

TEST(other_arguments_and_names_stay)
{
    static const char *const texts[] = {
        "t.py --max-tokens 512 --tokenizer gpt2 --max_new_tokens=64 --pad-token [PAD] --eos_token </s>",
        "t.py --token 50256 --token-budget 4096 --tokens-per-batch 100000 --key loss --sort-key val_f1 --image_key "
        "pixels",
        "t.py --password-file /run/pw --secret-name prod-db --api-key-env OPENAI_API_KEY --use_auth_token True",
        "t.py --push_to_hub_token --verbose --no-auth train.yaml --first-pass greedy --keys a,b --author ann",
        "bash -c 'HF_TOKEN=$HF_TOKEN t.py --api-key \"${KEY}\"' TOKENIZERS_PARALLELISM=false",
        "http://host:8080/a@b s3://bucket/key ssh://git@host/r.git tcp://[::1]:29500",
        "/home/ann/sk-learn-experiments-and-baselines/hf_hub_download_with_retries.py",
        "python -u train.py a:b; docker run -u 1000:1000 --user $(id -u):$(id -g) --user ann; t.py -u http://host:80",
        "perf -u localhost:8001 -u 10.0.0.1:80 -u data/a:b; curl -u $USER:$PASSWORD -u",
        "the token: wrong password: expired",
        "--revision 0123456789abcdef0123456789abcdef01234567",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) check(secrets_hide, texts[i], texts[i]);
}

TEST(source_loses_its_credentials_and_keeps_its_lines)
{
    static const char *const cases[][2] = {
        {"API_KEY = 'abc'  # mine\nname = 'abc'", "API_KEY = '***'  # mine\nname = 'abc'"},
        {"self.password: str = b\"a b\"", "self.password: str = b\"***\""},
        {"login(user='ann', token='my-own-secret', mode='r1')", "login(user='ann', token='***', mode='r1')"},
        {"wandb.login(key='" BODY "')", "wandb.login(key='***')"},
        {"os.environ['HF_TOKEN'] = 'abc'", "os.environ['HF_TOKEN'] = '***'"},
        {"getenv('DB_PASSWORD', 'abc')", "getenv('DB_PASSWORD', '***')"},
        {"api_key = getenv('KEY') or 'abc'", "api_key = getenv('KEY') or '***'"},
        {"api_key = cfg.get('openai', 'abc123def')", "api_key = cfg.get('openai', '***')"},
        {"{'api_key': 'abc', 'arch': 'resnet50'}", "{'api_key': '***', 'arch': 'resnet50'}"},
        {"add('--api-key', '-k', default='abc', help='a key')", "add('--api-key', '-k', default='***', help='a key')"},
        {"run(['t', '--api-key',\n 'abc', '--arch', 'vgg16x'])",
         "run(['t', '--api-key',\n '***', '--arch', 'vgg16x'])"},
        {"secret = (\n  'abc'\n  'def'\n)\nx = 'abc'", "secret = (\n  '***'\n  '***'\n)\nx = 'abc'"},
        {"SECRET = '''a\n\nb'''\nSECRET = 'a\\\nb'", "SECRET = '''***\n\n***'''\nSECRET = '***\\\n***'"},
        {"k = '''-----BEGIN PRIVATE KEY-----\nabc\n-----END'''",
         "k = '''-----BEGIN PRIVATE KEY-----\n***\n-----END'''"},
        {"run(['curl', '-u', 'ann:pw', '-o', 'a:b'])", "run(['curl', '-u', 'ann:***', '-o', 'a:b'])"},
        {"system('curl -u ann:pw ' + url); f'-u {a}:{b}'", "system('curl -u ann:*** ' + url); f'-u {a}:{b}'"},
        {"get(url, auth=('ann', 'hunter22'))", "get(url, auth=('ann', '***'))"},
        {"url = f'mysql://ann:abc@{host}/db'", "url = f'mysql://ann:***@{host}/db'"},
        {"x = 1  # export WANDB_API_KEY=abc", "x = 1  # export WANDB_API_KEY=***"},
        {"use('hunter22')\nif password == 'hunter22': go()", "use('***')\nif password == '***': go()"},
        {"def f(a='x', password='abc', b='y'): pass", "def f(a='x', password='***', b='y'): pass"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) check(secrets_hide_in_source, cases[i][0], cases[i][1]);
}

TEST(other_source_stays)
{
    static const char *const sources[] = {
        "tok = load('gpt2', eos_token=\"</s>\", pad_token='[PAD]', mask_token='mask_0001')",
        "best = sorted(rows, key=lambda row: row['resnet50'])",
        "token = 'the'; key = 'layer1.weight'; tokens = ['hello', 'world2020']; token = '<|im_end|>'",
        "api_key = os.environ['OPENAI_API_KEY']; password = cfg['password']; secret = input('Your secret: ')",
        "password = ''.join(parts); api_key = None; token = tokenizer.decode(ids, 'latin-1')",
        "fields = ['password', 'name']; names = ('HF_TOKEN', 'WANDB_API_KEY')",
        "headers = {'Authorization': f'Bearer {token}'}; url = f'db://{user}:{password}@host'",
        "f'Bearer {get(x)} {login(password=typed)}'",
        "names = ['BertForTokenClassification', 'GPT2ForSequenceClassification']; key = 'MultiHeadAttentionBlock'",
        "'Pass `token=False` here'",
        "if password:\n    mode = 'abc'\nif api_key: mode = 'abc'",
        "hf_MadeUp0123456789madeUP0123456789 = login(token=token123, password=password)",
        "# token: the next word\n'''\n    password: what the user typed\n    api_key (str): the key\n'''",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++) check(secrets_hide_in_source, sources[i], sources[i]);
}

static bool has(const struct text *bytes, const char *value)
{
    return memmem(bytes->at, bytes->count, value, strlen(value));
}

TEST(a_variable_set_at_any_time_is_hidden_wherever_its_value_turns_up)
{
    setenv("PLAIN_PASSWORD", "optimizer", 1);
    setenv("HOME_PASSWORD", "ann1990", 1);
    struct writer writer = writer_in_memory();
    writer_string(&writer, "optimizer");
    writer_string(&writer, "/home/ann1990/train.py");
    setenv("SERVICE_PASSWORD", "two words; " BODY, 1);
    setenv("DATABASE_URL", "db://ann:hunter22@host", 1);
    writer_string(&writer, "user two words; " BODY " hunter22");
    writer_string(&writer, "two words; MadeUp012");
    assert_false(has(&writer.pending, "MadeUp") || has(&writer.pending, "hunter"));
    struct trace trace = trace_written_by(&writer);
    static const char *const expected[] = {"optimizer", "/home/ann1990/train.py", "user *** ***", "***"};
    for (size_t i = 0; i < COUNT_OF(expected); i++) assert_string_equal(trace_string(&trace, i + 1), expected[i]);
    trace_free(&trace);
    clearenv();
}

TEST(a_trace_that_holds_secrets_is_read_without_them)
{
    static const char *const strings[][2] = {
        {"hunter22", "***"},
        {"abc123def", "***"},
        {"t.py --password hunter22", "t.py --password ***"},
        {"API_KEY = 'abc123def'\r\ntoken = next(it)\r\n", "API_KEY = '***'\r\ntoken = next(it)\r\n"},
    };
    struct writer writer = writer_in_memory();
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        codec_put_frame(&writer.pending, RECORD_STRING, strings[i][0], strlen(strings[i][0]));
    writer_process(&writer, &(struct rec_process){.command = 3});
    writer_source(&writer, &(struct rec_source){.text = 4});
    writer_source(&writer, &(struct rec_source){.text = 99});
    struct trace trace = trace_written_by(&writer);
    for (size_t i = 0; i < COUNT_OF(strings); i++) assert_string_equal(trace_string(&trace, i + 1), strings[i][1]);
    trace_free(&trace);
}

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text++) count += *text == '\n';
    return count;
}

TEST(any_text_keeps_its_lines)
{
    static const char *const pieces[] = {"password", "--token", "KEY", "=",   ":",
                                         " ",        "'",       "\"",  "'''", "\\",
                                         "\n",       "(",       ")",   ",",   "#",
                                         "f'",       "{",       "}",   "://", "@",
                                         "abc123",   HUB_TOKEN, "$",   "]",   "-----BEGIN PRIVATE KEY",
                                         "Bearer",   "\xff"};
    for (uint64_t round = 0; round < 20000; round++) {
        uint64_t seed = round;
        struct text text = {0}, out = {0};
        struct secrets secrets = {0};
        for (uint64_t n = random_below(&seed, 12); n; n--)
            text_put(&text, pieces[random_below(&seed, COUNT_OF(pieces))]);
        /* A copy of the exact size, so that a sanitizer sees any read past either end. */
        char *exact = strdup(text_str(&text));
        if ((round % 2 ? secrets_hide : secrets_hide_in_source)(&secrets, exact, &out))
            assert_int_equal(count_lines(text_str(&out)), count_lines(exact));
        free(exact);
        secrets_free(&secrets);
        text_free(&text);
        text_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_loses_its_credentials),
        cmocka_unit_test(other_arguments_and_names_stay),
        cmocka_unit_test(source_loses_its_credentials_and_keeps_its_lines),
        cmocka_unit_test(other_source_stays),
        cmocka_unit_test(a_variable_set_at_any_time_is_hidden_wherever_its_value_turns_up),
        cmocka_unit_test(a_trace_that_holds_secrets_is_read_without_them),
        cmocka_unit_test(any_text_keeps_its_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
