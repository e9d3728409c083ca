# One command's --help as roff.

/^$/ { end_block(); next }

/^Usage: / { enter("prose"); print "\\fB" literal(substr($0, length("Usage: ") + 1)) "\\fR"; end_block(); next }

/^Example/ { in_example = 1 }
/^  / && in_example { code(substr($0, 3)); next }

# An option, a gap, and what it does.
/^  [^ ]/ && match(substr($0, 3), /  +/) {
    enter("item")
    print ".TP\n\\fB" literal(substr($0, 3, RSTART - 1)) "\\fR\n" literal(substr($0, 2 + RSTART + RLENGTH))
    next
}
/^ / && block == "item" { sub(/^ +/, ""); print literal($0); next }
/^ / { sub(/^ +/, ""); code($0); next }

{ prose($0) }
