#include "analyzer/tensorboard/event_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* A live writer holds a lock on its file. */
static bool is_being_written(int folder, const char *name)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool is_locked = flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(file);
    return is_locked;
}

static void remove_earlier_files(const event_file *kept)
{
    DIR *folder = opendir(kept->folder);
    if (!folder)
        return;
    for (const struct dirent *each; (each = readdir(folder));) {
        if (strncmp(each->d_name, text_of(&kept->run_prefix), kept->run_prefix.count) == 0 &&
            strcmp(each->d_name, base_name(text_of(&kept->path))) != 0 &&
            !is_being_written(dirfd(folder), each->d_name))
            unlinkat(dirfd(folder), each->d_name, 0);
    }
    closedir(folder);
}

static bool cannot_write(const event_file *file)
{
    return complain("cannot write %s: %s", text_of(&file->path), strerror(errno));
}

static bool open_live(event_file *made)
{
    made->live = fopen(text_of(&made->path), "wxe");
    if (!made->live)
        return cannot_write(made);
    flock(fileno(made->live), LOCK_EX | LOCK_NB);
    remove_earlier_files(made);
    return true;
}

bool event_file_open(event_file *made, const char *folder, double run_start, int run_number, write_mode mode)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *made = (event_file){.folder = folder};
    text_add(&made->run_prefix, "events.out.tfevents.%017.6f.gstrace.run%d.", run_start, run_number);
    text_add(&made->path, "%s/%s%lld%06ld", folder, text_of(&made->run_prefix), (long long)now.tv_sec,
             now.tv_nsec / 1000);
    bool ok = make_folder(folder);
    if (ok && mode == WRITE_WHOLE)
        made->whole = atomic_file_open(text_of(&made->path));
    made->has_failed = !ok || (mode == WRITE_WHOLE ? !made->whole : !open_live(made));
    return !made->has_failed;
}

void event_file_write(event_file *to, byte_list *records)
{
    if (to->whole)
        atomic_file_write(to->whole, records->items, records->count);
    else if (!to->has_failed && records->count > 0 &&
             (fwrite(records->items, records->count, 1, to->live) != 1 || fflush(to->live) != 0))
        to->has_failed = !cannot_write(to);
    records->count = 0;
}

bool event_file_close(event_file *written, bool is_complete)
{
    bool ok = !written->has_failed;
    if (written->live && fclose(written->live) != 0 && ok)
        ok = cannot_write(written);
    if (written->whole && is_complete) {
        ok = atomic_file_close(written->whole) && atomic_file_publish(written->whole);
        if (ok)
            remove_earlier_files(written);
    }
    text_free(&written->run_prefix);
    text_free(&written->path);
    return ok;
}
