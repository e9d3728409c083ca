/* Runs the product's kernels. They get the places of the bytes instead of the addresses that they were given, so this
 * file knows their parameters. */
#include "tests/sim/driver/kernels.h"

#include "tests/doubles/simt.h"
#include "tests/sim/driver/capture.h"
#include "tests/sim/driver/memory.h"

extern "C" {
#include "kernels/cuda/table.h"
#include "kernels/float_mode.h"
#include "kernels/stats.h"
}

#include <cstdlib>
#include <cstring>

struct CUmod_st {
    unsigned long long context_id;
    bool is_product;
};

struct CUfunc_st {
    CUmodule module;
    std::string name;
    const simt_function *code; /* null for a kernel that does nothing */
};

namespace sim
{

constexpr char FATBIN_MAGIC[] = "\x50\xed\x55\xba";
constexpr int CUDA_MAJOR_OVER_PTX_MAJOR = 4; /* PTX 7 came with CUDA 11, 8 with 12 and 9 with 13 */

static auto &modules = lasting<std::deque<CUmod_st>>();
static auto &functions = lasting<std::deque<CUfunc_st>>();

static long number_after(const char *text, const char *directive)
{
    const char *found = strstr(text, directive);
    return found ? strtol(found + strlen(directive), nullptr, 10) : 0;
}

static CUresult check_ptx(const char *text, CUdevice device)
{
    if (number_after(text, "\n.version ") + CUDA_MAJOR_OVER_PTX_MAJOR > cuda_double.version / 1000)
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    int capability = 10 * device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) +
                     device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    return number_after(text, "\n.target sm_") > capability ? CUDA_ERROR_INVALID_PTX : CUDA_SUCCESS;
}

CUresult load_module(CUmodule *module, const void *image)
{
    CUcontext context = current_context();
    require_capture_safety();
    const char *text = static_cast<const char *>(image);
    bool is_fatbin = strncmp(text, FATBIN_MAGIC, strlen(FATBIN_MAGIC)) == 0;
    CUresult result = is_fatbin ? CUDA_SUCCESS : check_ptx(text, context->device);
    if (result == CUDA_SUCCESS)
        *module = &modules.emplace_back(CUmod_st{context->id, is_fatbin || strstr(text, ".entry " GS_STATS_KERNEL)});
    return result;
}

CUresult find_function(CUfunction *function, CUmodule module, const char *name)
{
    const simt_function *code = nullptr;
    for (const simt_function &each : simt_functions)
        code = module->is_product && strcmp(each.name, name) == 0 ? &each : code;
    if (module->is_product && !code)
        return CUDA_ERROR_NOT_FOUND;
    *function = &functions.emplace_back(CUfunc_st{module, name, code});
    return CUDA_SUCCESS;
}

const char *name_of(CUfunction function)
{
    return function->name.c_str();
}

namespace
{

/* One launch of a product's kernel, whose first parameter is a table. */
class Launch
{
  public:
    Launch(CUstream on, const simt_function *kernel, unsigned grid_blocks, unsigned block_threads, void **given)
        : stream(on), code(kernel), blocks(grid_blocks), threads(block_threads), parameters(given),
          table(*static_cast<gs_table *>(given[0]))
    {
    }

    void run_stats()
    {
        static const bool fast = setting("CUDASIM_FAST", 0);
        void *scratch = reach(pointer(1), sizeof(gs_scratch), true);
        uint32_t &open_gate = static_cast<gs_scratch *>(scratch)->open_gate;
        bool is_shut = table.is_gated && open_gate != table.gate;
        reach_tensors(false, !is_shut);
        size_t result_bytes = table.length * sizeof(gs_stats);
        std::vector<gs_stats> results(table.length);
        gs_stats *first_result = results.data();
        memcpy(first_result, reach(pointer(2), result_bytes, true), result_bytes);
        submit(stream, code->name, accesses);
        if (fast && !is_broken())
            compute_on_the_host(first_result, is_shut, open_gate);
        else
            run_source(&scratch, &first_result);
        write_from_device(stream, pointer(2), first_result, result_bytes);
    }

    void run_multiply()
    {
        uint32_t found = 0, *place_of_found = pointer(2) ? &found : nullptr;
        reach_tensors(true, true);
        if (place_of_found)
            reach(pointer(2), sizeof found, true);
        submit(stream, code->name, accesses);
        run_source(parameters[1], &place_of_found);
        if (found)
            write_from_device(stream, pointer(2), &found, sizeof found);
    }

  private:
    CUstream stream;
    const simt_function *code;
    unsigned blocks, threads;
    void **parameters;
    gs_table table;
    Accesses accesses;

    void *pointer(int parameter) const
    {
        return *static_cast<void **>(parameters[parameter]);
    }

    bool is_broken() const
    {
        return cuda_double.broken && strcmp(cuda_double.broken, code->name) == 0;
    }

    void *reach(const void *address, size_t size, bool writes)
    {
        require_reachable(stream, address, size);
        accesses.push_back(access_to(address, size, writes));
        return bytes_at(address);
    }

    void reach_tensors(bool writes, bool is_read)
    {
        for (gs_entry *entry = table.entries; entry < table.entries + table.length; entry++) {
            size_t size = entry->count * gs_dtype_size(static_cast<gs_dtype>(entry->dtype));
            if (size)
                entry->data = reach(entry->data, size, writes);
            count("gs_tensors");
            count("gs_bytes", is_read ? size : 0);
        }
    }

    void compute_on_the_host(gs_stats *results, bool is_shut, uint32_t &open_gate) const
    {
        for (uint32_t i = 0; i < table.length; i++) {
            int64_t length = table.entries[i].count, stride = 1;
            gs_tensor tensor = {table.entries[i].data, static_cast<gs_dtype>(table.entries[i].dtype), 1, &length,
                                &stride};
            if (is_shut) {
                results[i].peak = -1;
                continue;
            }
            gs_stats_of(&tensor, GS_PASS_FULL, &results[i]);
            if (table.entries[i].opens_gate && !gs_stats_finite(&results[i]))
                open_gate = table.gate;
        }
    }

    void run_source(void *second, void *third)
    {
        void *arguments[] = {&table, second, third};
        uint32_t mode = gs_enter_default_float_mode(); /* a device knows nothing of the host's */
        const char *fault = simt_run(code->run, arguments, blocks - is_broken(), threads, cuda_double.reversed);
        gs_restore_float_mode(mode);
        require(!fault, CUDA_ERROR_LAUNCH_FAILED, fault);
    }
};

} // namespace

void launch(CUstream stream, CUfunction function, unsigned blocks, unsigned threads, void **parameters)
{
    require(function->module->context_id == stream->context_id, CUDA_ERROR_INVALID_HANDLE,
            "launched a kernel outside its context");
    if (++cuda_double.launches == cuda_double.hang_at)
        hang(stream);
    if (!function->code)
        return submit(stream, name_of(function), {});
    count("gs_launches");
    Call kernel(function->code->name);
    Launch job(stream, function->code, blocks, threads, parameters);
    if (function->name == GS_STATS_KERNEL)
        job.run_stats();
    else
        job.run_multiply();
}

} // namespace sim
