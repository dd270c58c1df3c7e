#include "src/profiling/attach/library_image.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "src/base/file.h"
#include "src/profiling/elf/elf_file.h"
#include "src/profiling/memory/attach_protocol.h"
#include "src/profiling/memory/carried_library.h"
#include "src/profiling/memory/protocol.h"

enum { MAX_FILE_BYTES = 64 * MIB };

static void take_segment(struct library_image *image, const GElf_Phdr *segment) {
  uint64_t page_bytes = getpagesize();
  image->span = roundup(segment->p_vaddr + segment->p_memsz, page_bytes);
  if (segment->p_flags & PF_X) {
    image->code_start = segment->p_vaddr & -page_bytes;
    image->code_offset = segment->p_offset & -page_bytes;
    image->code_end = image->span;
  }
  while (image->memory.size < segment->p_vaddr && buffer_append(&image->memory, "", 1)) continue;
  buffer_append(&image->memory, image->file.data + segment->p_offset, segment->p_filesz);
}

bool library_image_open(struct library_image *image, struct error *error) {
  AUTO_ELF_FILE struct elf_file file = {.fd = -1};
  GElf_Shdr section;
  GElf_Phdr segment;
  int fd = carried_library_open();
  if (fd < 0 || !file_read(&image->file, MAX_FILE_BYTES, "/proc/self/fd/%d", fd) ||
      !elf_file_open(&file, dup(fd)) ||
      !elf_file_find_section(&file, HEAP_ATTACH_SECTION, &section))
    return error_set(error, HEAP_LIBRARY_NAME
                     " is neither beside tperf nor in ../lib/tperf; build or install tperf again");
  for (int i = 0; gelf_getphdr(file.elf, i, &segment); i++)
    if (segment.p_type == PT_LOAD) take_segment(image, &segment);
  image->build = hash_bytes(image->file.data, image->file.size);
  image->entry = file.header.e_entry;
  image->attachment = section.sh_addr;
  return !image->memory.failed || error_out_of_memory(error);
}

void library_image_deinit(struct library_image *image) {
  buffer_deinit(&image->file);
  buffer_deinit(&image->memory);
}

uint64_t library_image_find(const struct library_image *image, const struct process_view *process) {
  VECTOR_EACH (area, &process->areas) {
    struct heap_attachment attachment;
    uint64_t base = area->start - image->code_start;
    if (area->is_code && strstr(area->path, "/memfd:" HEAP_LIBRARY_NAME) &&
        process_view_read(process, base + image->attachment, &attachment, sizeof attachment) &&
        attachment.build == image->build && attachment.state)
      return base;
  }
  return 0;
}

int library_image_make_file(struct borrowed_thread *thread, const char *name, int *theirs) {
  process_view_write(thread->process, thread->scratch, name, strlen(name) + 1);
  *theirs = (int)borrowed_thread_call(
      thread,
      (struct system_call){SYS_memfd_create,
                           .arguments = {thread->scratch, MFD_CLOEXEC | MFD_ALLOW_SEALING}});
  if (*theirs < 0) return *theirs;
  int ours = file_open(O_RDWR, "/proc/%d/fd/%d", thread->tid, *theirs);
  return ours < 0 ? -errno : ours;
}

// Only the code is mapped from the file, for the unwinder's sake. The rest is written.
static int64_t map_from(const struct library_image *image, struct borrowed_thread *thread, int fd) {
  int64_t base = borrowed_thread_call(
      thread, (struct system_call){SYS_mmap, .arguments = {0, image->span, PROT_READ | PROT_WRITE,
                                                           MAP_PRIVATE | MAP_ANONYMOUS, -1}});
  if (base < 0) return base;
  int64_t code =
      !process_view_write(thread->process, base, image->memory.data, image->memory.size)
          ? -EFAULT
          : borrowed_thread_call(
                thread, (struct system_call){
                            SYS_mmap, .arguments = {base + image->code_start,
                                                    image->code_end - image->code_start,
                                                    PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
                                                    fd, image->code_offset}});
  if (code < 0)
    borrowed_thread_call(thread,
                         (struct system_call){SYS_munmap, .arguments = {base, image->span}});
  return code < 0 ? code : base;
}

int64_t library_image_map(const struct library_image *image, struct borrowed_thread *thread) {
  int theirs;
  AUTO_CLOSE int ours = library_image_make_file(thread, HEAP_LIBRARY_NAME, &theirs);
  int64_t base = ours < 0 ? ours
                 : file_write_all(ours, image->file.data, image->file.size)
                     ? map_from(image, thread, theirs)
                     : -errno;
  if (theirs >= 0)
    borrowed_thread_call(thread, (struct system_call){SYS_close, .arguments = {theirs}});
  return base;
}
