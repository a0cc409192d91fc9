// SPDX-License-Identifier: GPL-2.0
/*
 * See perf-file.h. The format is in Linux's
 * tools/perf/Documentation/perf.data-file-format.txt:
 *
 *   header | the event's attributes | events | table of features | features
 *
 * The features have to follow the events, so each flush writes over them, and
 * then writes them again.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "paths.h"
#include "vmm/error.h"
#include "vmm/profile/perf-file.h"
#include "vmm/profile/reader.h"

#define RECORD_FINISHED_ROUND 68
#define MISC_BUILD_ID_SIZE BIT(15)
#define FEATURE_BUILD_ID 2
#define FEATURE_ARCH 6
#define FEATURE_BRANCH_STACK 15
#define COMM_SIZE 16

struct section {
	u64 offset, size;
};

struct file_header {
	char magic[8];
	u64 size, attr_size;
	struct section attrs, data, unused;
	u64 features[4];
};

/* Older versions of perf refuse larger attributes than they know. */
struct file_attr {
	u8 attr[PERF_ATTR_SIZE_VER5];
	struct section ids;
};

struct file_start {
	struct file_header header;
	struct file_attr event;
};

/* The end of each event but a sample, by the attributes' sample_type. */
struct event_id {
	u32 pid, tid;
	u64 time;
	u32 cpu, padding;
};

/* In the file, a struct event_id follows the path's last word. */
struct mapping_event {
	struct perf_event_header header;
	u32 pid, tid;
	u64 start, size, offset;
	u8 id_size, padding[3], id[HVPMU_BUILD_ID_BYTES];
	u32 protection, flags;
	char path[HVPMU_PATH_TEXT + sizeof(struct event_id)];
};

struct build_id_entry {
	struct perf_event_header header;
	u32 machine;
	u8 id[HVPMU_BUILD_ID_BYTES], id_size, padding[3];
	char path[HVPMU_PATH_TEXT];
};

/* These sections follow the table, in this order, and the build-ids come last. */
struct features {
	struct section build_ids, arch, branch_stack;
	u32 arch_size;
	char arch_name[60];
	struct build_id_entry entry[];
};

static u16 mode_of(bool is_kernel)
{
	return is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
}

static int write_at(int fd, const void *bytes, size_t size, u64 offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t nr = pwrite(fd, (const u8 *)bytes + done, size - done,
				    offset + done);

		if (nr < 0 && errno != EINTR)
			return -errno;
		done += max_t(ssize_t, nr, 0);
	}
	return 0;
}

static int write_start(const struct hvpmu_perf_file *file, u64 data_size,
		       bool has_features)
{
	struct file_start start = { {
		.size = sizeof(start.header),
		.attr_size = sizeof(start.event),
		.attrs = { sizeof(start.header), sizeof(start.event) },
		.data = { sizeof(start), data_size },
	} };

	memcpy(start.header.magic, "PERFILE2", sizeof(start.header.magic));
	memcpy(start.event.attr, &file->attr, sizeof(start.event.attr));
	if (has_features)
		start.header.features[0] = BIT(FEATURE_BUILD_ID) |
					   BIT(FEATURE_ARCH) |
					   BIT(FEATURE_BRANCH_STACK);
	return write_at(file->fd, &start, sizeof(start), 0);
}

static void list_binary(struct build_id_entry *entry,
			const struct hvpmu_binary *binary)
{
	entry->header.misc = mode_of(binary->is_kernel) | MISC_BUILD_ID_SIZE;
	entry->header.size = sizeof(*entry);
	entry->machine = HVPMU_KERNEL_PID;
	memcpy(entry->id, binary->build_id, binary->build_id_size);
	entry->id_size = binary->build_id_size;
	strcpy(entry->path, binary->path);
}

/* Make the file whole, with @data_size bytes of events and the first @nr binaries. */
static int finish(struct hvpmu_perf_file *file, u64 data_size, size_t nr)
{
	u64 at = sizeof(struct file_start) + data_size;
	size_t i, list_size = nr * sizeof(struct build_id_entry);
	struct features *f = calloc(1, sizeof(*f) + list_size);
	int err;

	if (!f)
		return -ENOMEM;
	f->arch = (struct section){ at + offsetof(struct features, arch_size),
				    sizeof(u32) + sizeof(f->arch_name) };
	f->branch_stack.offset = at + sizeof(*f);
	f->build_ids = (struct section){ at + sizeof(*f), list_size };
	f->arch_size = sizeof(f->arch_name);
	strcpy(f->arch_name, HVPMU_MACHINE);
	for (i = 0; i < nr; i++)
		list_binary(&f->entry[i], &file->binaries->binary[i]);
	err = write_at(file->fd, f, sizeof(*f) + list_size, at);
	err = err ?: write_start(file, data_size, true);
	if (!err) {
		file->data_size = data_size;
		file->nr_binaries = nr;
		file->size = at + sizeof(*f) + list_size;
	}
	free(f);
	return err;
}

/*
 * The old features fit where they were before. A file system that copies on write
 * may refuse even that; perf then finds the build-ids in the mapping events.
 */
static void undo_flush(struct hvpmu_perf_file *file)
{
	if (!ftruncate(file->fd, file->size))
		finish(file, file->data_size, file->nr_binaries);
}

int hvpmu_perf_file_flush(struct hvpmu_perf_file *file)
{
	/* It lets perf sort and free the events so far. */
	const struct perf_event_header round = { RECORD_FINISHED_ROUND, 0,
						 sizeof(round) };
	int err;

	if (file->error)
		return file->error;
	memcpy(file->buffer + file->used, &round, sizeof(round));
	file->used += sizeof(round);
	/* While they are being written over, the header must not list the features. */
	err = write_start(file, file->data_size, false);
	err = err   ?:
		      write_at(file->fd, file->buffer, file->used,
			       sizeof(struct file_start) + file->data_size);
	err = err   ?:
		      finish(file, file->data_size + file->used,
			     file->binaries->nr);
	if (err)
		undo_flush(file);
	else
		file->nr_samples += file->nr_waiting;
	file->used = file->nr_waiting = 0;
	return file->error = err;
}

static void add_event(struct hvpmu_perf_file *file,
		      const struct perf_event_header *event)
{
	/* The flush adds a header of its own. */
	if (file->used + event->size + sizeof(*event) > sizeof(file->buffer))
		hvpmu_perf_file_flush(file);
	if (file->error)
		return;
	memcpy(file->buffer + file->used, event, event->size);
	file->used += event->size;
}

/*
 * Add an @event that ends in the zero-filled @text, with room for its event_id. AutoFDO
 * accepts no padding past the next multiple of 8.
 */
static void add_text_event(struct hvpmu_perf_file *file,
			   struct perf_event_header *event, char *text, u32 pid,
			   u32 tid)
{
	const struct event_id id = { pid, tid, file->time };
	size_t size = text - (char *)event + (strlen(text) + 8) / 8 * 8;

	memcpy((char *)event + size, &id, sizeof(id));
	event->size = size + sizeof(id);
	add_event(file, event);
}

void hvpmu_perf_file_add_process(struct hvpmu_perf_file *file, u32 pid,
				 const char *name)
{
	struct {
		struct perf_event_header header;
		u32 pid, tid;
		char name[COMM_SIZE + sizeof(struct event_id)];
	} event = { { PERF_RECORD_COMM }, pid, pid };

	memcpy(event.name, name, strnlen(name, COMM_SIZE - 1));
	add_text_event(file, &event.header, event.name, pid, pid);
}

static struct mapping_event make_mapping_event(u32 pid, u64 start, u64 size)
{
	return (struct mapping_event){
		{ PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER },
		.pid = pid,
		.tid = pid == HVPMU_KERNEL_PID ? 0 : pid,
		.start = start,
		.size = size,
		.protection = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};
}

void hvpmu_perf_file_add_mapping(struct hvpmu_perf_file *file, u32 pid,
				 const struct hvpmu_mapping *mapping)
{
	const struct hvpmu_binary *binary = mapping->binary;
	struct mapping_event event =
		make_mapping_event(binary->is_kernel ? HVPMU_KERNEL_PID : pid,
				   mapping->start, mapping->size);

	event.header.misc = mode_of(binary->is_kernel) |
			    PERF_RECORD_MISC_MMAP_BUILD_ID;
	event.offset = mapping->offset;
	event.id_size = binary->build_id_size;
	memcpy(event.id, binary->build_id, binary->build_id_size);
	strcpy(event.path, binary->path);
	if (binary->is_kernel) {
		/* perf gets the KASLR offset from a symbol's name and address. */
		strcat(event.path, "_stext");
		event.offset = mapping->start;
	}
	add_text_event(file, &event.header, event.path, event.pid, event.tid);
}

void hvpmu_perf_file_add_unknown(struct hvpmu_perf_file *file, u32 pid,
				 u64 size)
{
	struct mapping_event event = make_mapping_event(pid, HVPMU_BLOCK, size);

	strcpy(event.path, "[unknown]");
	add_text_event(file, &event.header, event.path, event.pid, event.tid);
}

/* @bytes are those of the whole event at @offset in the file. */
static int update_path(const struct hvpmu_perf_file *file, const u8 *bytes,
		       size_t size, u64 offset)
{
	const struct hvpmu_binary *binary;
	struct mapping_event event = {};
	struct hvpmu_binary key = {};

	memcpy(&event, bytes, min_t(size_t, size, sizeof(event) - 1));
	if (event.header.misc !=
	    (PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID))
		return 0;
	key.build_id_size = event.id_size;
	memcpy(key.build_id, event.id, sizeof(event.id));
	binary = hvpmu_binaries_find(file->binaries, &key);
	if (!binary || !strcmp(binary->path, event.path))
		return 0;
	return write_at(file->fd, binary->path, strlen(binary->path),
			offset + offsetof(struct mapping_event, path));
}

/* Of the whole events in a buffer's worth from @offset on. Returns their size, or a negative errno. */
static ssize_t update_paths_from(struct hvpmu_perf_file *file, u64 offset,
				 u64 end)
{
	ssize_t size = pread(file->fd, file->buffer,
			     min_t(u64, end - offset, sizeof(file->buffer)),
			     offset);
	struct perf_event_header header;
	size_t done = 0;
	int err = 0;

	if (size < 0)
		return -errno;
	while (!err && done + sizeof(header) <= (size_t)size) {
		memcpy(&header, file->buffer + done, sizeof(header));
		if (!header.size || done + header.size > (size_t)size)
			break;
		if (header.type == PERF_RECORD_MMAP2)
			err = update_path(file, file->buffer + done,
					  header.size, offset + done);
		done += header.size;
	}
	return err ?: (ssize_t)done ?: -EIO;
}

int hvpmu_perf_file_update_paths(struct hvpmu_perf_file *file)
{
	u64 offset = sizeof(struct file_start), end = offset + file->data_size;

	if (!file->binaries->has_renamed)
		return 0;
	while (offset < end) {
		ssize_t size = update_paths_from(file, offset, end);

		if (size < 0)
			return size;
		offset += size;
	}
	return finish(file, file->data_size, file->nr_binaries);
}

static struct perf_branch_entry branch_of(const struct hvpmu_record *record,
					  bool has_prediction)
{
	bool is_mispredicted = record->flags & HVPMU_RECORD_MISPREDICTED;
	static const u8 types[HVPMU_NR_BRANCHES] = {
		[HVPMU_BRANCH_COND] = PERF_BR_COND,
		[HVPMU_BRANCH_JUMP] = PERF_BR_UNCOND,
		[HVPMU_BRANCH_IND_JUMP] = PERF_BR_IND,
		[HVPMU_BRANCH_CALL] = PERF_BR_CALL,
		[HVPMU_BRANCH_IND_CALL] = PERF_BR_IND_CALL,
		[HVPMU_BRANCH_RETURN] = PERF_BR_RET,
		[HVPMU_BRANCH_FAR] = PERF_BR_UNKNOWN,
	};

	return (struct perf_branch_entry){
		.from = record->from,
		.to = record->to,
		.mispred = is_mispredicted,
		.predicted = has_prediction && !is_mispredicted,
		.cycles = record->cycles,
		.type = record->type < ARRAY_SIZE(types) ? types[record->type] :
							   PERF_BR_UNKNOWN,
	};
}

void hvpmu_perf_file_add_sample(struct hvpmu_perf_file *file, u32 pid,
				const struct hvpmu_host_sample *sample,
				u64 period_ns)
{
	struct sample_event {
		struct perf_event_header header;
		u64 address;
		struct event_id id;
		u64 period, nr;
		struct perf_branch_entry branch[HVPMU_PROFILE_DEPTH];
	} event = {
		{ PERF_RECORD_SAMPLE, mode_of(hvpmu_is_kernel(sample->address)),
		  offsetof(struct sample_event, branch[sample->nr_records]) },
		sample->address,
		{ pid, pid, file->time, sample->vcpu_id },
		period_ns,
		sample->nr_records,
	};
	size_t i;

	for (i = 0; i < event.nr; i++)
		event.branch[i] =
			branch_of(&sample->record[i],
				  sample->flags & HVPMU_SAMPLE_HAS_PREDICTIONS);
	add_event(file, &event.header);
	file->nr_waiting++;
}

/* A timer on the vCPU's run time paces the samples, and that is perf's cpu-clock. */
static struct perf_event_attr attr_of(
	const struct hvpmu_profile_request *request)
{
	u32 sample_rings = request->sample_rings ?: request->rings;
	bool user = request->rings & HVPMU_RING_USER;
	bool kernel = request->rings & HVPMU_RING_KERNEL;

	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.size = PERF_ATTR_SIZE_VER5,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_freq = request->frequency,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			       PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
			       PERF_SAMPLE_PERIOD | PERF_SAMPLE_BRANCH_STACK,
		.exclude_user = !(sample_rings & HVPMU_RING_USER),
		.exclude_kernel = !(sample_rings & HVPMU_RING_KERNEL),
		.exclude_hv = sample_rings != HVPMU_RINGS,
		.exclude_guest = 1, /* the guest's own guests */
		.mmap = 1,
		.comm = 1,
		.freq = 1,
		.sample_id_all = 1,
		.mmap2 = 1,
		.branch_sample_type = PERF_SAMPLE_BRANCH_ANY |
				      PERF_SAMPLE_BRANCH_TYPE_SAVE |
				      (user ? PERF_SAMPLE_BRANCH_USER : 0) |
				      (kernel ? PERF_SAMPLE_BRANCH_KERNEL : 0),
	};
}

/* As in perf record, an earlier file gets the suffix ".old" unless it is empty. */
static int replace_file(const char *temporary, const char *path)
{
	struct stat earlier;
	bool has_earlier = !lstat(path, &earlier) && earlier.st_size;
	char backup[PATH_MAX + sizeof(".old")];
	int err;

	sprintf(backup, "%s.old", path);
	if (has_earlier && rename(path, backup))
		return -errno;
	if (!rename(temporary, path))
		return 0;
	err = -errno;
	if (has_earlier)
		rename(backup, path);
	return err;
}

/* A new file is renamed into place, so no link that someone has put there is followed. */
static int put_in_place(struct hvpmu_perf_file *file, const char *path)
{
	char temporary[PATH_MAX];
	int err;

	if (snprintf(temporary, PATH_MAX, "%s.XXXXXX", path) >= PATH_MAX)
		return -ENAMETOOLONG;
	file->fd = mkostemp(temporary, O_CLOEXEC);
	if (file->fd < 0)
		return -errno;
	err = hvpmu_perf_file_flush(file) ?: replace_file(temporary, path);
	if (err) {
		unlink(temporary);
		close(file->fd);
	}
	return err;
}

int hvpmu_perf_file_create(struct hvpmu_perf_file *file, const char *path,
			   const struct hvpmu_profile_request *request,
			   const struct hvpmu_binaries *binaries)
{
	struct stat old;
	int err;

	if (!lstat(path, &old) && !S_ISREG(old.st_mode))
		return hvpmu_set_error(
			EEXIST,
			"%s is a link, a folder or a device; name a regular file",
			path);
	memset(file, 0, offsetof(struct hvpmu_perf_file, buffer));
	file->attr = attr_of(request);
	file->binaries = binaries;
	err = put_in_place(file, path);
	if (err == -EISDIR)
		return hvpmu_set_error(
			EISDIR, "cannot keep %s, since %s.old is a directory",
			path, path);
	return err ? hvpmu_set_error(-err, "cannot create %s: %s", path,
				     strerror(-err)) :
		     0;
}
