# The public header as roff: its comments are prose, and its declarations code, with a macro shown as a call.
# It leaves out the preamble, the bodies of macros and functions, and the functions behind the macros.

/^\/\* The functions behind the macros/ { exit }
/gstrace_version/ { is_public = 1 }
!is_public { next }

is_continued { is_continued = /\\$/; next }
/^[{]$/ { in_body = 1 }
in_body { in_body = !/^[}]$/; next }

/^$/ { end_block(); next }

/^\/\* / { in_comment = 1 }
in_comment {
    in_comment = !sub(/ \*\/$/, "")
    prose(substr($0, 4))
    next
}

/^#define / {
    is_continued = /\\$/
    code(substr($0, 9, index($0, ")") - 8) ";")
    next
}

{
    if (sub(/^static inline /, ""))
        $0 = $0 ";"
    sub(/^GSTRACE_API /, "")
    code($0)
}
