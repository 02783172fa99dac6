# Turns headers into Markdown: a comment at the margin becomes prose, and the rest code.

function end_code() {
    if (in_code) print "```"
    in_code = 0
}

# A comment whose first paragraph is one line with no full stop starts a section.
function write_comment(    i, line) {
    end_code()
    print ""
    for (i = 1; i <= lines; i++) {
        line = comment[i]
        if (line !~ /^    /) gsub(/[*<]/, "\\\\&", line)
        if (i == 1 && lines > 2 && comment[2] == "" && line !~ /\.$/) line = "### " line
        if (line != "" || i < lines) print line
    }
    lines = 0
}

FNR == 1 {
    end_code()
    name = FILENAME
    sub(/.*\//, "", name)
    print "\n## " name
}

/^\/\*/ || lines {
    line = $0
    is_last = sub(/ *\*\/$/, "", line)
    sub(/^(\/\*| \*) ?/, "", line)
    comment[++lines] = line
    if (is_last) write_comment()
    next
}

/^#ifdef __cplusplus/ { for_cplusplus = 1 }
/^#(else|endif)/ { for_cplusplus = 0; next }
for_cplusplus || /^#(include|ifndef|define (TILEGRAD_|TG_API))/ { next }
/^$/ { after_blank = 1; next }

{
    if (!in_code) print "\n```c"
    else if (after_blank) print ""
    in_code = 1
    after_blank = 0

    # The later lines of a declaration move left with its first.
    if (is_continued) sub(/^       /, "")
    is_continued = (sub(/^TG_API /, "") || is_continued) && !/;/
    print
}

END { end_code() }
