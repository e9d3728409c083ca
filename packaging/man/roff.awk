# What help.awk and header.awk share: text that roff prints as it is, in prose or in a display of code.

BEGIN {
    glyph["\\"] = "\\e"; glyph["-"] = "\\-"; glyph["'"] = "\\(aq"; glyph["`"] = "\\(ga"
    glyph["^"] = "\\(ha"; glyph["~"] = "\\(ti"
}

function literal(text,    result, at, character) {
    for (at = 1; at <= length(text); at++) {
        character = substr(text, at, 1)
        result = result (character in glyph ? glyph[character] : character)
    }
    return "\\&" result
}

# Blocks are "prose", "code" and "item". Another kind of block, or a break, starts a new paragraph.
function enter(kind) {
    if (kind == block)
        return
    if (block == "code")
        print ".EE\n.RE"
    if (started && (kind == "prose" || kind == "code"))
        print ".PP"
    if (kind == "code")
        print ".RS 4\n.EX"
    block = kind
    started = 1
}

function end_block() { if (block != "") enter("") }
function prose(text) { enter("prose"); print literal(text) }
function code(text) { enter("code"); print literal(text) }

END { end_block() }
