"""The library as a guest: misuse, threads, forks and deaths, and what it exports."""

import re
import shutil
import signal

import pytest

from c_api.trainers import CC, build_trainer, notes, steps
from support import BUILD, query, run

LIBRARY = BUILD / "lib" / "libgstrace.so"
HEADER = BUILD / "include" / "gstrace.h"


def test_library_exports_the_header_and_nothing_else():
    declared = set(re.findall(r"^GSTRACE_API [^(]*?(\w+)\(", HEADER.read_text(), re.MULTILINE))
    symbols = [line.split() for line in run("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines()]
    assert {name.split("@")[0] for _, kind, name in symbols if kind != "A"} == declared
    dynamic = run("readelf", "-d", LIBRARY).stdout
    assert "soname: [libgstrace.so.0]" in dynamic
    assert not re.search("sqlite|cjson|cuda|cupti", dynamic)


@pytest.mark.parametrize("language", ["c99", "c++11"])
def test_header_compiles_strictly(tmp_path, language):
    compiler = shutil.which("c++") if "++" in language else CC
    if not compiler:
        pytest.skip("there is no C++ compiler")
    source = tmp_path / "user.c"
    source.write_text("""#include <gstrace.h>
        int main(void) {
            float weight = 1, gradient = 3 * 65536.0f;
            gstrace_optimizer *optimizer = gstrace_optimizer_new();
            gstrace_scaler *scaler = gstrace_scaler_new(gstrace_scaler_defaults());
            const gstrace_tensor named = gstrace_host(&weight, GSTRACE_F32, 1);
            gstrace_add_parameter(optimizer, "a", "b", named, gstrace_host(&gradient, GSTRACE_F32, 1));
            return !(gstrace_scaler_step(scaler, optimizer, 1) && gradient == 3);
        }""")
    strictly = [f"-std={language}", "-x", language.rstrip("0123456789"), "-Wall", "-Wextra", "-pedantic", "-Werror"]
    compiled = run(compiler, *strictly, f"-I{HEADER.parent}", source, "-xnone", LIBRARY, "-o", tmp_path / "user")
    assert compiled.returncode == 0, compiled.stderr
    assert run(tmp_path / "user", env={"LD_LIBRARY_PATH": str(LIBRARY.parent)}).returncode == 0


MISUSE = """
    gstrace_tensor good = gstrace_host(net->at.input, GSTRACE_F32, 1);
    gstrace_tensor bad[] = {good, good, good, good, good, good, good};
    bad[0].struct_size = 0;
    bad[1].dtype = 99;
    bad[2].memory = -1;
    bad[3].data = NULL;
    bad[4].count = SIZE_MAX;
    bad[5].data = (const char *)good.data + 1;
    bad[6].data = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REPEAT(i, 7) {
        gstrace_mark_input(NULL, bad[i]);
        gstrace_mark_output(NULL, bad[i]);
        gstrace_mark_output_grad(NULL, bad[i]);
        EXPECT(!gstrace_add_parameter(net->optimizer, NULL, NULL, good, bad[i]) && gstrace_error());
        EXPECT(!gstrace_add_state(net->optimizer, NULL, NULL, bad[i]));
    }
    gstrace_mark_output_at(NULL, -1, NULL, NULL);
    gstrace_mark_input_at("/dev/zero", 5, NULL, &good);
    gstrace_end_layer();
    gstrace_end_backward();
    gstrace_end_step(net->optimizer);
    gstrace_end_edit(net->optimizer);
    REPEAT(i, 100) gstrace_begin_layer("a rather long name for a layer", i);
    gstrace_mark_output("%s%n", good);
    REPEAT(i, 100) gstrace_end_layer();

    gstrace_end_step(NULL); gstrace_begin_step(NULL, 0, 0); gstrace_begin_edit(NULL); gstrace_end_edit(NULL);
    gstrace_mark_zero_grad(NULL); gstrace_mark_read(NULL); gstrace_mark_skip(NULL); gstrace_mark_scheduler(NULL);
    gstrace_mark_resume(NULL); gstrace_mark_abort(NULL, NULL); gstrace_optimizer_free(NULL); gstrace_scaler_free(NULL);
    EXPECT(!gstrace_zero_grad(NULL) && isnan(gstrace_clip_norm(NULL, 1)) && isnan(CLIP(-1)));
    EXPECT(!gstrace_add_buffer(NULL, "", "", good) && !gstrace_scaler_new_at(NULL, 0, NULL));
    EXPECT(!gstrace_scaler_step(scaler, NULL, 0) && !gstrace_scaler_unscale(scaler, NULL));
    EXPECT(!gstrace_scaler_restore(scaler, NULL) && !gstrace_scaler_set(scaler, NAN));

    gstrace_optimizer *many[40];
    REPEAT(i, 40) many[i] = gstrace_optimizer_new();
    gstrace_begin_backward(NULL, bad[6], NAN, NAN, 0);
    gstrace_begin_backward(many[0], gstrace_host(net->at.input, GSTRACE_F32, 2), -1, 0, ~0u);
    REPEAT(i, 40) { gstrace_begin_step(many[39 - i], NAN, NAN); gstrace_optimizer_free(many[39 - i]); }
    gstrace_end_backward();
    ZERO;
    REPEAT(step, 5) ITERATION;
"""


def test_misuse_is_noted_and_harms_nothing(tmp_path):
    trainer = build_trainer(tmp_path, MISUSE, functions="#include <sys/mman.h>", sanitized=True)
    trace = trainer.traced()
    assert trainer.output == trainer.untraced()
    assert [row["skipped"] for row in steps(trace) if row["optimizer"] == 0] == [0] * 5
    said = "\n".join(notes(trace))
    causes = [
        "not made by",
        "dtype is none",
        "neither",
        "is NULL",
        "larger than",
        "not aligned",
        "outside this process",
    ]
    for cause in [*causes, "without gstrace_begin_layer", "nested more", "one element", "More than 32 optimizers"]:
        assert cause in said


def test_calls_in_any_order_change_nothing(tmp_path):
    body = """
        srand(atoi(getenv("SEED")));
        REPEAT(i, 3000) switch (rand() % 19) {
            case 0: gstrace_begin_backward(rand() % 2 ? NULL : net->optimizer, toy_forward(net), SCALE, 1, rand());
                break;
            case 1: toy_backward(net, SCALE); break;
            case 2: gstrace_end_backward(); break;
            case 3: ZERO; break;
            case 4: UNSCALE; break;
            case 5: CLIP(1); break;
            case 6: CLIP(1); STEP; break;
            case 7: UPDATE; break;
            case 8: gstrace_begin_step(net->optimizer, 1, rand() % 3); break;
            case 9: gstrace_end_step(net->optimizer); break;
            case 10: gstrace_begin_edit(net->optimizer); break;
            case 11: gstrace_end_edit(net->optimizer); break;
            case 12: gstrace_mark_skip(net->optimizer); break;
            case 13: gstrace_mark_zero_grad(net->optimizer); break;
            case 14: toy_memset(net); break;
            case 15: net->output_gains[rand() % 2] = rand() % 8 ? 1 : INFINITY; break;
            case 16: gstrace_scaler_set(scaler, 1024); break;
            case 17: if (rand() % 8 == 0) { toy_print_weights(net); toy_free(net); net = toy_new(); } break;
            case 18: gstrace_mark_abort(net->optimizer, "no"); break;
        }
    """
    trainer = build_trainer(tmp_path, body, sanitized=True)
    for seed in "123":
        assert len(steps(trainer.traced(SEED=seed))) > 100
        assert trainer.output == trainer.untraced(SEED=seed)


def test_later_releases_may_add_fields(tmp_path):
    body = """
        struct { gstrace_tensor known; double added; } tensor = {gstrace_host(net->at.input, GSTRACE_F32, 1), 1};
        struct { gstrace_scaler_options known; double added; } settings = {options, 1};
        tensor.known.struct_size = sizeof tensor;
        settings.known.struct_size = sizeof settings;
        gstrace_scaler *other = gstrace_scaler_new_at(GSTRACE_HERE, &settings.known);
        EXPECT(gstrace_scaler_get(other) == 1024);
        EXPECT(gstrace_add_state_at(NULL, 0, net->optimizer, "", "", &tensor.known));
    """
    assert build_trainer(tmp_path, body).untraced()


def test_errno_and_floating_point_traps_are_the_trainers_own(tmp_path):
    body = """
        feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
        errno = EDOM;
        REPEAT(step, 6) { PASS(SCALE, 1); UNSCALE; CLIP(0.1); STEP; UPDATE; ZERO; }
        EXPECT(errno == EDOM);
    """
    trainer = build_trainer(tmp_path, body, functions="#include <errno.h>\n#include <fenv.h>")
    assert len(steps(trainer.traced())) == 6


def test_tensors_may_be_unmapped_before_the_end(tmp_path):
    body = """
        float *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        gstrace_add_state(gstrace_optimizer_new(), "old", "state", gstrace_host(page, GSTRACE_F32, 1024));
        ITERATION;
        mprotect(page, 4096, PROT_NONE);
        ITERATION;
        gstrace_begin_step(net->optimizer, 0, 1);
        exit(0);
    """
    assert len(steps(build_trainer(tmp_path, body, functions="#include <sys/mman.h>").traced())) == 3


def test_threads_train_side_by_side(tmp_path):
    functions = """
        static void *train(void *net_address) {
            toy *net = net_address;
            gstrace_scaler *scaler = gstrace_scaler_new(gstrace_scaler_defaults());
            gstrace_scaler_set(scaler, 1024);
            REPEAT(step, 300) {
                REPEAT(i, 2) PASS(SCALE, 0.5f);
                UNSCALE; CLIP(0.2); STEP; UPDATE; toy_memset(net);
            }
            gstrace_scaler_free(scaler);
            return NULL;
        }
    """
    body = """
        pthread_t threads[4];
        toy *nets[4];
        REPEAT(i, 4) nets[i] = toy_new();
        REPEAT(i, 4) pthread_create(&threads[i], NULL, train, nets[i]);
        REPEAT(i, 4) { pthread_join(threads[i], NULL); toy_print_weights(nets[i]); toy_free(nets[i]); }
    """
    trainer = build_trainer(tmp_path, body, functions=functions, own_scaler=True, sanitized=True)
    trace = trainer.traced()
    assert trainer.output == trainer.untraced()
    columns = ("step", "scale", "microbatches", "loss", "norm_pre_unscale", "norm_applied")
    rows = [[row[key] for key in columns] for row in steps(trace)]
    assert [row[0] for row in rows[:300]] == list(range(300))
    assert rows == rows[:300] * 4
    assert query(trace, "SELECT * FROM events WHERE call = 'edit'") == []
    assert len(query(trace, "SELECT DISTINCT optimizer, scaler FROM events WHERE call = 'backward'")) == 4


@pytest.mark.parametrize(
    ("death", "status"),
    [("raise(SIGKILL)", -signal.SIGKILL), ("*(volatile int *)8 = 0", -signal.SIGSEGV), ("_exit(3)", 3)],
    ids=["kill", "segfault", "_exit"],
)
def test_death_loses_only_the_step_in_flight(tmp_path, death, status):
    body = f"REPEAT(step, 500) ITERATION; PASS(SCALE, 1); setrlimit(RLIMIT_CORE, &(struct rlimit){{0}}); {death};"
    trace = build_trainer(tmp_path, body, functions="#include <sys/resource.h>").traced(status=status)
    assert [row["step"] for row in steps(trace)] == list(range(500))
    assert query(trace, "SELECT clean_exit FROM processes") == [{"clean_exit": 0}]


def test_forked_child_gets_rows_only_if_it_trains(tmp_path):
    body = """
        REPEAT(step, 3) ITERATION;
        REPEAT(steps, 3) {
            int status;
            if (fork() == 0) { REPEAT(step, 2 * steps) ITERATION; exit(0); }
            EXPECT(wait(&status) > 0 && status == 0);
        }
        REPEAT(step, 4) ITERATION;
    """
    trace = build_trainer(tmp_path, body).traced()
    counts = "SELECT count(optimizer) AS n FROM processes LEFT JOIN records ON process = id GROUP BY id"
    assert sorted(row["n"] for row in query(trace, counts)) == [2, 4, 7]
    assert query(trace, "SELECT * FROM layers WHERE layer IS NULL OR tensor IS NULL") == []


def test_fork_while_another_thread_is_marking(tmp_path):
    functions = """
        static void *mark(void *data) { for (;;) gstrace_mark_output("busy", gstrace_host(data, GSTRACE_F32, 1)); }
    """
    body = """
        static float value;
        pthread_t thread;
        pthread_create(&thread, NULL, mark, &value);
        REPEAT(i, 10) {
            int status;
            if (fork() == 0) { alarm(20); ITERATION; exit(0); }
            EXPECT(wait(&status) > 0 && status == 0);
        }
    """
    assert len(steps(build_trainer(tmp_path, body, functions=functions).traced())) == 10
