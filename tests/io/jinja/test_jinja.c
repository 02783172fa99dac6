/* What templates give, what is refused, and the limits on a hostile template. The parity tests
 * check that Jinja2 gives the texts in cases.json too. */
#include <stdlib.h>

#include "io/json.h"
#include "tests/io/jinja/rendering.h"
#include "tests/support/files.h"

static void templates_give_jinjas_text(void **state) {
    (void)state;
    json_t *file = tg_load_json(CASES_FILE), *cases = json_object_get(file, "cases"), *pair;
    assert_true(json_array_size(cases) > 0);
    size_t i;
    json_array_foreach(cases, i, pair) {
        const char *source = json_string_value(json_array_get(pair, 0));
        json_t *text = render_source(source, strlen(source), json_object_get(file, "variables"), 0);
        if (!json_equal(text, json_array_get(pair, 1)))
            fail_msg("%s gives %s", source, text ? json_string_value(text) : tg_error_message());
        json_decref(text);
    }
    json_decref(file);
}

static void assert_refused(const char *source, const char *cause) {
    if (render_source(source, strlen(source), NULL, 0)) fail_msg("%.80s is accepted", source);
    assert_raised(TG_ERROR_FORMAT, cause);
}

static void the_rest_of_jinja_is_refused_by_name_and_line(void **state) {
    (void)state;
    assert_refused("a\n{# b\n #}{% include 'other.jinja' %}",
                   "line 3 of the chat template: the tag 'include' is not supported");
    assert_refused("{{ 'a\nb' }}\r\n{{ 1 | wordwrap }}",
                   "line 3 of the chat template: the filter 'wordwrap' is not supported");
    assert_refused("{% import 'a' as b %}", "the tag 'import'");
    assert_refused("{% extends 'a' %}", "the tag 'extends'");
    assert_refused("{% call m() %}{% endcall %}", "the tag 'call'");
    assert_refused("{% raw %}{{ ? {% endraw %}", "the tag 'raw'");
    assert_refused("{% for a in b recursive %}{% endfor %}", "'recursive'");
    assert_refused("{{ 'a' is lower }}", "the test 'lower'");
    assert_refused("{{ ['a'] | map('urlize') | list }}", "the filter 'urlize'");
    assert_refused("{{ [].append(1) }}", "the method 'append' of a list");
    assert_refused("{{ ''.__class__.__mro__ }}", "'__class__' is undefined");
    assert_refused("{{ lipsum() }}", "the function 'lipsum'");
    assert_refused("{{ '%s' % 1 }}", "formatting a string with '%'");
    assert_refused("{{ '{:>3}'.format(1) }}", "':>3'");
    assert_refused("{{ 1 | int(base=2) }}", "the argument 'base' of 'int'");
    assert_refused("{{ 2 ** 64 }}", "past 64 bits");
}

static void mistakes_are_named(void **state) {
    (void)state;
    assert_refused(
        "\n{{ raise_exception('Roles must alternate\x1b') }}",
        "line 2 of the chat template: it refuses this conversation: Roles must alternate ");
    assert_refused("{% if a %}", "ends where 'endif' was expected");
    assert_refused("{% if a %}{% endfor %}", "expected endif, and found 'endfor'");
    assert_refused("{% endif %}", "'endif' belongs to no block");
    assert_refused("{{ a", "ends where '}}' was expected");
    assert_refused("{{ 'a }}", "a string is never closed");
    assert_refused("{# a", "a comment is never closed");
    assert_refused("{% break %}", "outside a loop");
    assert_refused("{{ '\\ud800' }}", "no character");
    assert_refused("\xff", "not UTF-8");
    assert_refused("{{ 'a' + missing }}", "'missing' is undefined");
    assert_refused("{{ 'a' + none }}", "'+' cannot take a string and none");
    assert_refused("{{ 1 % 0 }}", "division by zero");
    assert_refused("{% set a, b = [1] %}", "cannot unpack 1 values into 2");
}

static void assert_repetition_refused(const char *start, const char *part, size_t count,
                                      const char *end, const char *cause) {
    char *source = tg_zeroed(strlen(start) + count * strlen(part) + strlen(end) + 1, 1);
    char *at = stpcpy(source, start);
    while (count-- > 0) at = stpcpy(at, part);
    stpcpy(at, end);
    assert_refused(source, cause);
    free(source);
}

#define MANY_TIMES(body) "{% for i in range(99999) %}" body "{% endfor %}"

static void a_template_cannot_take_much(void **state) {
    (void)state;
    assert_refused(MANY_TIMES(MANY_TIMES("")), "past the limit of 20000000 steps");
    assert_refused("{% set s = 'a' * 999999 %}" MANY_TIMES("{{ 'b' in s }}"), "steps");
    assert_refused("{{ range(100001) }}", "100000 items in a range");
    assert_refused("{{ 'a word' * 999999999 }}", "4 MiB of text");
    assert_refused("{{ [0] * 999999999 }}", "128 MiB of memory");
    assert_refused("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "400 levels");
    assert_refused("{% set n = namespace(a=0) %}" MANY_TIMES("{% set n.a = [n.a] %}") "{{ n.a }}",
                   "400 levels");
    assert_refused("{% set n = namespace(a=0) %}{% for i in range(99) %}{% set n.a = [n.a, n.a] "
                   "%}{% endfor %}{{ n.a == n.a }}",
                   "steps");
    const char *const nestings[] = {"(",        "[", "-", "not ", "1 + ", "a.", "1 if 0 else ",
                                    "1 is eq ["};
    for (size_t i = 0; i < TG_LENGTH(nestings); i++)
        assert_repetition_refused("{{ ", nestings[i], 9999, "1 }}", "400 levels");
    assert_repetition_refused("", "{% if 1 %}", 9999, "", "400 levels");
    assert_repetition_refused("", "a", 1 << 20, "", "512 KiB");
}

/* If each addition copied the string, this would take 30 GB. */
static void collecting_text_in_a_variable_takes_linear_time(void **state) {
    (void)state;
    static const char source[] = "{% set n = namespace(a='') %}" MANY_TIMES(
        "{% set n.a = n.a + 'abcdef' %}") "{{ n.a | length }}";
    json_t *text = render_source(source, strlen(source), NULL, 0);
    assert_non_null(text);
    assert_string_equal(json_string_value(text), "599994");
    json_decref(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(templates_give_jinjas_text),
        SCOPED_TEST(the_rest_of_jinja_is_refused_by_name_and_line),
        SCOPED_TEST(mistakes_are_named),
        SCOPED_TEST(a_template_cannot_take_much),
        SCOPED_TEST(collecting_text_in_a_variable_takes_linear_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
