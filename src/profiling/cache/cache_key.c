#include "src/profiling/cache/cache_key.h"

#include <fcntl.h>
#include <link.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "src/base/clock.h"
#include "src/base/macros.h"

// The times of files move in ticks of up to 10 ms, and a second write in one tick would not show.
#define SETTLING_NS (30 * NS_PER_MS)
#define MAX_HASHED_BYTES (256 * MIB)
// An overlay hides its layers' ids and generations. Two small files in different layers may have
// been written in the same tick, and have the same inode number.
#define MAX_SMALL_FILE_BYTES (4 * MIB)
enum { ZFS_MAGIC = 0x2fc12fc1 };

struct build_hash {
  uint64_t value;
  bool has_program;
};

// An object's notes hold its build id. The program comes first.
static int hash_notes(struct dl_phdr_info *object, size_t size UNUSED, void *context) {
  struct build_hash *hash = context;
  static const Elf64_Word id_type[] = {NT_GNU_BUILD_ID, 'G' | 'N' << 8 | 'U' << 16};
  for (const ElfW(Phdr) *segment = object->dlpi_phdr;
       segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
    if (segment->p_type != PT_NOTE) continue;
    const void *notes = (void *)(object->dlpi_addr + segment->p_vaddr);  // NOLINT(*-int-to-ptr)
    hash->value = XXH3_64bits_withSeed(notes, segment->p_filesz, hash->value);
    hash->has_program |= memmem(notes, segment->p_filesz, id_type, sizeof id_type) != NULL;
  }
  return !hash->has_program;
}

// Zero if the program has no build id. A library that is loaded later must not change it.
static uint64_t own_build(void) {
  static struct build_hash hash;
  if (!hash.value) dl_iterate_phdr(hash_notes, &hash);
  return hash.has_program ? hash.value : 0;
}

enum proof { PROOF_NONE, PROOF_BY_TIMES, PROOF_BY_CONTENT };

static bool has_whole_seconds(const struct file_version *version) {
  return !(version->changed_ns % NS_PER_S);
}

// An image that is built to be reproducible has the same whole seconds in every version. But a new
// version of the image that holds the cache would come without it.
static enum proof proof_for(const struct file_version *version, dev_t cache_device) {
  bool has_own_times = !has_whole_seconds(version) || version->device == cache_device;
  switch (version->system_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case ZFS_MAGIC:
      return has_own_times ? PROOF_BY_TIMES : PROOF_BY_CONTENT;
    case OVERLAYFS_SUPER_MAGIC:
      return has_own_times && version->born_ns && version->size > MAX_SMALL_FILE_BYTES
                 ? PROOF_BY_TIMES
                 : PROOF_BY_CONTENT;
    case TMPFS_MAGIC:  // A write through a mapping may move none of its times.
    case SQUASHFS_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
      return PROOF_BY_CONTENT;
    default:  // A server may say anything of its files, and reading all of one would be slow.
      return PROOF_NONE;
  }
}

static bool hash_content(int fd, struct file_version *version) {
  if (version->size > MAX_HASHED_BYTES) return false;
  XXH3_state_t *state = XXH3_createState();
  if (!state) return false;
  XXH3_128bits_reset(state);
  uint8_t block[64 * KIB];
  uint64_t at = 0;
  for (ssize_t size; at < version->size && (size = pread(fd, block, sizeof block, (off_t)at)) > 0;
       at += size) {
    XXH3_128bits_update(state, block, size);
  }
  XXH128_hash_t hash = XXH3_128bits_digest(state);
  XXH3_freeState(state);
  memcpy(version->content_hash, &hash, sizeof version->content_hash);
  return at == version->size;
}

static uint64_t time_ns(struct statx_timestamp time) {
  return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static bool read_version(int fd, dev_t cache_device, struct file_version *version) {
  struct statfs system;
  struct statx status;
  uint64_t now_ns = clock_ns(CLOCK_REALTIME);
  if (fstatfs(fd, &system) ||
      statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status)) {
    return false;
  }
  *version = (struct file_version){
      .system_type = (uint32_t)system.f_type,
      .device = makedev(status.stx_dev_major, status.stx_dev_minor),
      .inode = status.stx_ino,
      .size = status.stx_size,
      .born_ns = status.stx_mask & STATX_BTIME ? time_ns(status.stx_btime) : 0,
      .modified_ns = time_ns(status.stx_mtime),
      .changed_ns = time_ns(status.stx_ctime)};
  memcpy(&version->system_id, &system.f_fsid, sizeof version->system_id);
  enum proof proof = proof_for(version, cache_device);
  uint64_t tick_ns = has_whole_seconds(version) ? NS_PER_S : 0;
  if (proof == PROOF_NONE || version->changed_ns + tick_ns + SETTLING_NS > now_ns) return false;
  ioctl(fd, FS_IOC_GETVERSION, &version->generation);
  return proof == PROOF_BY_TIMES || hash_content(fd, version);
}

bool cache_key_init(struct cache_key *key, enum cache_kind kind, uid_t user, int file, int other,
                    dev_t cache_device) {
  *key = (struct cache_key){own_build(), kind, .user = user};
  return key->build && read_version(file, cache_device, &key->files[0]) &&
         (other < 0 || read_version(other, cache_device, &key->files[1]));
}
