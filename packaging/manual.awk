# Copies the manual page, with the options of `skc --help` (the first input) in place of @OPTIONS@.
FNR == NR {
    if (/^  -/) {
        text = substr($0, 3)
        gsub(/-/, "\\-", text)
        sub(/   */, "\n", text)
        options = options ".TP\n.B " text "\n"
    }
    next
}
/^@OPTIONS@$/ { printf "%s", options; next }
{ print }
