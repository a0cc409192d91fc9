// SPDX-License-Identifier: GPL-2.0
/* A profile of a guest, taken from the host: the calls that vmm/hvpmu.h describes. */
#include <stdlib.h>
#include <time.h>

#include "vmm/device.h"
#include "vmm/error.h"
#include "vmm/profile/converter.h"

#define BATCH 32

struct hvpmu_profile {
	int fd;
	time_t flushed; /* once a second, so that a process that is killed loses little */
	struct hvpmu_timed_sample batch[BATCH];
	struct hvpmu_converter converter;
};

static int fail_permission(void)
{
	return hvpmu_set_error(
		EPERM,
		"recording a VM needs root, or CAP_PERFMON and ptrace access to its VMM; an LSM or lockdown=confidentiality can refuse even root");
}

/* @number is the errno of HVPMU_PROFILE. */
static int fail_profile(const struct hvpmu_profile_request *request, int number)
{
	int pid = request->pid;

	switch (number) {
	case EPERM:
		return fail_permission();
	case ESRCH:
		return hvpmu_set_error(
			number,
			"pid %d has no vCPU attached to hvpmu; set its flag with hvpmu enable, and start it again",
			pid);
	case EINVAL:
		return hvpmu_set_error(
			number,
			"invalid request rings=%#x sample_rings=%#x flags=%#x frequency=%u: a recording needs user mode, the kernel or both, and a frequency from 1 to %d",
			request->rings, request->sample_rings, request->flags,
			request->frequency, HVPMU_MAX_FREQUENCY);
	case EACCES:
		return hvpmu_set_error(
			number,
			"the VM of pid %d has host-profile=\"no\", which forbids recording it from the host",
			pid);
	case EBUSY:
		return hvpmu_set_error(
			number,
			"the VM of pid %d is being recorded already, and there can be only one recording of it at a time",
			pid);
	case ESHUTDOWN:
		return hvpmu_set_error(
			number,
			"the records of pid %d are paused, or hvpmu is switched off on this host; see hvpmu status",
			pid);
	case EOPNOTSUPP:
		return hvpmu_set_error(
			number,
			"the recorder of pid %d cannot record that mode (rings=%#x); on x86 the kernel needs recorder=auto or software",
			pid, request->rings);
	case EMEDIUMTYPE:
		return hvpmu_set_error(
			number,
			"the VM of pid %d uses KVM's own LBR, which hvpmu does not control; start it with recorder=hardware or software",
			pid);
	default:
		return hvpmu_set_error(number,
				       "cannot record the VM of pid %d: %s",
				       pid, strerror(number));
	}
}

static bool fetch_block(void *opaque, u64 physical, void *block)
{
	const struct hvpmu_profile *profile = opaque;
	struct hvpmu_read_guest request = { physical, (uintptr_t)block,
					    HVPMU_BLOCK };

	return hvpmu_ioctl(profile->fd, HVPMU_READ_GUEST, &request) >= 0;
}

/* The module is asked first, so that a refusal leaves an older file alone. */
static int start(struct hvpmu_profile *profile, int device,
		 const struct hvpmu_profile_request *request, const char *path)
{
	struct hvpmu_profile_request timed = *request;
	struct hvpmu_info info;
	int err = hvpmu_get_info(device, &info);

	if (err)
		return err;
	timed.flags |= HVPMU_PROFILE_TIMED_SAMPLES;
	profile->fd = hvpmu_ioctl(device, HVPMU_PROFILE, &timed);
	if (profile->fd < 0)
		return fail_profile(request, -profile->fd);
	err = hvpmu_converter_init(&profile->converter, path, request,
				   fetch_block, profile);
	if (err)
		close(profile->fd);
	return err;
}

int hvpmu_profile_open(struct hvpmu_profile **result, int device,
		       const struct hvpmu_profile_request *request,
		       const char *path)
{
	struct hvpmu_profile *profile = calloc(1, sizeof(*profile));
	int err;

	if (!profile)
		return hvpmu_set_error(ENOMEM,
				       "there is no memory for a recording");
	err = start(profile, device, request, path);
	if (err)
		free(profile);
	else
		*result = profile;
	return err;
}

int hvpmu_profile_fd(const struct hvpmu_profile *profile)
{
	return profile->fd;
}

static int explain_write(int err)
{
	return hvpmu_set_error(
		-err,
		"cannot write the profile: %s; the file has the samples up to then",
		strerror(-err));
}

static time_t this_second(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

int hvpmu_profile_flush(struct hvpmu_profile *profile)
{
	struct hvpmu_perf_file *file = &profile->converter.file;
	int err = file->used ? hvpmu_perf_file_flush(file) : file->error;

	profile->flushed = this_second();
	return err ? explain_write(err) : 0;
}

/* Returns how many samples there were, or a negative errno; ESRCH after the last. */
static int convert_batch(struct hvpmu_profile *profile)
{
	ssize_t size =
		read(profile->fd, profile->batch, sizeof(profile->batch));
	size_t nr = size / sizeof(*profile->batch);

	if (size < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : -errno;
	if (!size)
		return -ESRCH;
	hvpmu_converter_add(&profile->converter, profile->batch, nr);
	return nr;
}

int hvpmu_profile_process(struct hvpmu_profile *profile)
{
	const struct hvpmu_perf_file *file = &profile->converter.file;
	int nr = 0, total = 0;

	/* At most what the module holds, so that the caller gets to run too. */
	while (!file->error && total < HVPMU_PROFILE_SAMPLES &&
	       (nr = convert_batch(profile)) > 0)
		total += nr;
	if (nr == -EPERM)
		return fail_permission();
	if (nr < 0 && nr != -ESRCH)
		return hvpmu_set_error(-nr, "cannot read the samples: %s",
				       strerror(-nr));
	if (nr < 0 || file->error || profile->flushed != this_second())
		return hvpmu_profile_flush(profile) ?: nr >= 0;
	return 1;
}

int hvpmu_profile_summarise(const struct hvpmu_profile *profile,
			    struct hvpmu_profile_summary *summary)
{
	const struct hvpmu_converter *c = &profile->converter;
	__u64 *count = summary->module.stats.count;

	*summary = (struct hvpmu_profile_summary){
		.user_samples = c->user_samples,
		.kernel_samples = c->kernel_samples,
		.unknown_user = c->unknown_user,
		.unknown_kernel = c->unknown_kernel,
		.written = c->file.nr_samples,
		.file_bytes = c->file.size,
	};
	if (hvpmu_ioctl(profile->fd, HVPMU_GET_PROFILE_STATS, &summary->module))
		return hvpmu_set_error(
			errno, "cannot get the recording's statistics: %m");
	/* The module's counts include the samples that are still in its queue. */
	count[HVPMU_STAT_SAMPLES] = c->user_samples + c->kernel_samples;
	count[HVPMU_STAT_FULL] = c->full_stacks;
	count[HVPMU_STAT_HARDWARE] = c->hardware_stacks;
	count[HVPMU_STAT_RECORDS] = c->records;
	count[HVPMU_STAT_STRETCHED] = c->stretched;
	return 0;
}

const struct hvpmu_binary *hvpmu_profile_binary(
	const struct hvpmu_profile *profile, unsigned int index)
{
	const struct hvpmu_binaries *binaries = &profile->converter.binaries;

	return index < binaries->nr ? &binaries->binary[index] : NULL;
}

int hvpmu_profile_close(struct hvpmu_profile *profile)
{
	struct hvpmu_perf_file *file = &profile->converter.file;
	int err, update_err;

	close(profile->fd);
	err = hvpmu_profile_flush(profile);
	update_err = hvpmu_perf_file_update_paths(file);
	if (update_err && !err)
		err = explain_write(update_err);
	if (close(file->fd) && !err)
		err = explain_write(-errno);
	free(profile);
	return err;
}
