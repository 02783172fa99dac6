/* An input is a template, which is rendered with a variable of each type. */
#include "tests/fuzz/target.h"
#include "tests/io/jinja/rendering.h"

/* A template that runs up to the real limit would take seconds here. */
enum { FEW_STEPS = 20000 };

static json_t *variables;

static void run(tg_bytes input) {
    json_decref(render_source((const char *)input.data, input.size, variables, FEW_STEPS));
}

static void start(void) {
    variables = json_pack("{ss s[iii] s{sisnsf} s[{ss}{ss}] sI}", "s", " Añ b\t語\n🙂", "n", 3,
                          1, 2, "d", "b", 1, "A", "c", 2.5, "p", "name", "Bo", "name", "al", "m",
                          (json_int_t)INT64_MIN);
    add_text_seed("a\n  {%- if s is string and 1 < 2 %}\n{{ s[1:-1:2] ~ n[::-1] }}{% elif m %}{# c "
                  "-#}{% else %}{% endif +%}");
    add_text_seed(
        "{% set x = namespace(a=[], **d) %}{% for k, v in d | dictsort if k %}{% set x.a = x.a + "
        "[(loop.index, v)] %}"
        "{% continue %}{% else %}{{ x.a | tojson(indent=2, sort_keys=true) }}{% endfor %}");
    add_text_seed(
        "{% macro f(a, b=1.5e3) %}{% generation %}{{ f(a - 1) if a else b }}{% endgeneration %}{% "
        "endmacro %}"
        "{% set t | upper %}{{ f(2) }}{% endset %}{% filter indent %}{{ t }}{% endfilter %}");
    add_text_seed(
        "{{ s.rsplit(none, 1) + s.split('b') }}{{ s.replace('', '\\u00e9').strip('é').title() }}{{ "
        "'{0}{x}'.format(s.rfind('b'), x=d.get('b')) }}");
    add_text_seed("{{ p | selectattr('name', 'in', s) | map(attribute='name') | unique | join(', "
                  "') }}{{ n | sort | max }}{{ '-07' | int }}");
    add_text_seed("{{ m // 3 % 7 ** 2 * -1 / 2 }}{{ range(9, m, m) | list }}{{ {1: s | e} }}{{ "
                  "strftime_now('%d %b') }}{{ s | tojson(true) }}");
}

const fuzz_target fuzz_jinja = {"jinja", start, run};
