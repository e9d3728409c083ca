/* gstrace's subcommands. Each gets the arguments from its own name on, and returns the exit status. */
#ifndef GS_COMMANDS_H
#define GS_COMMANDS_H

/* As with env and timeout. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

int run_command(int argc, char **argv);
int collect_command(int argc, char **argv);
int doctor_command(int argc, char **argv);

#endif
