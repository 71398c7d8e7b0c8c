# Reads the output of "damson --help" and then damson.1.in, and prints the manual page.

function roff(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\-", text)
    return "\\&" text "\n"
}

FNR == NR {
    if (FNR == 1 || $0 == "")
        next
    if ($0 ~ /^[^ ].*:$/) {
        help = help ".SH " toupper($0 == "Usage:" ? "commands" : substr($0, 1, length($0) - 1)) "\n"
    } else if ($0 ~ /^[^ ]/) {
        help = help ".PP\n" roff($0)
    } else if ($0 ~ /^  [^ ]/) {
        parts = split(substr($0, 3), part, /  +/)
        help = help ".TP\n.B " roff(part[1]) (parts > 1 ? roff(part[2]) : "")
    } else {
        sub(/^ +/, "")
        help = help roff($0)
    }
    next
}

$0 == "@HELP@" {
    printf "%s", help
    next
}

{
    sub(/@VERSION@/, version)
    print
}
