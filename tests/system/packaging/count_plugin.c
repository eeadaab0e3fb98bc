/* A QEMU plugin that prints how many instructions an arm64 program has run, each time it calls getppid().
 * Debian ships no header for plugins, so the few calls of QEMU 7's interface are declared here. */
#include <inttypes.h>
#include <stdio.h>

enum { GETPPID = 173 };

size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*call)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, void (*call)(uint64_t, unsigned, int64_t, int64_t));

int qemu_plugin_version = 1;
static uint64_t instructions;

static void on_block(unsigned cpu, void *length) { instructions += (uintptr_t)length; }

static void on_translation(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t number, int64_t result) {
    if (number == GETPPID) fprintf(stderr, "instructions %" PRIu64 "\n", instructions);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_syscall);
    return 0;
}
