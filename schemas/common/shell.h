/* Words for a command that the user is to paste into a shell. */
#ifndef GS_SHELL_H
#define GS_SHELL_H

/* The word in quotes if it needs them, for the caller to free. NULL if memory has run out. */
char *shell_quote(const char *word);

#endif
