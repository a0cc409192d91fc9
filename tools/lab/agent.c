// SPDX-License-Identifier: GPL-2.0
/*
 * Runs the lab host's commands in a guest, over vsock.
 *
 *   agent serve                  in the guest
 *   agent exec CID COMMAND...    on the lab host
 *
 * Each connection carries one command, as frames: its arguments, FRAME_RUN, and in the
 * other direction its output and finally its exit status.
 *
 * Neither of Debian's tools does this job. QEMU's guest agent is polled through
 * libvirt, which serialises that with the saves and migrations under test, and it
 * returns a command's output only at the end, and at most 16 MiB of it. socat
 * streams, but has no way to return the exit status or to keep stderr apart.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#define VSOCK_PORT 1024
#define MAX_ARGUMENTS 4096
#define EXIT_LAB_FAILURE 125

enum frame_type : uint32_t {
	FRAME_ARGUMENT,
	FRAME_STDOUT = STDOUT_FILENO,
	FRAME_STDERR = STDERR_FILENO,
	FRAME_RUN,
	FRAME_STATUS
};

struct frame_header {
	enum frame_type type;
	uint32_t size;
};

/* Linux's limit on one argument. */
static char frame_payload[128 * 1024];

static void write_all(int fd, const void *data, size_t size)
{
	for (const char *next = data; size;) {
		ssize_t nr_written = write(fd, next, size);

		if (nr_written < 0)
			err(EXIT_LAB_FAILURE, "write");
		next += nr_written;
		size -= nr_written;
	}
}

static void frame_send(int fd, enum frame_type type, const void *data,
		       size_t size)
{
	struct frame_header header = { type, size };

	write_all(fd, &header, sizeof(header));
	write_all(fd, data, size);
}

static struct frame_header frame_receive(int fd)
{
	struct frame_header header;

	if (recv(fd, &header, sizeof(header), MSG_WAITALL) != sizeof(header) ||
	    header.size > sizeof(frame_payload) ||
	    (header.size &&
	     recv(fd, frame_payload, header.size, MSG_WAITALL) != header.size))
		errx(EXIT_LAB_FAILURE, "connection closed, or invalid frame");
	return header;
}

/*
 * Relay until the command exits, not until EOF: its background processes may hold the
 * pipes open.
 */
static void relay_output(int peer_fd, int stdout_fd, int stderr_fd, pid_t child)
{
	struct pollfd fds[] = {
		{ .fd = pidfd_open(child, 0), .events = POLLIN },
		[FRAME_STDOUT] = { .fd = stdout_fd, .events = POLLIN },
		[FRAME_STDERR] = { .fd = stderr_fd, .events = POLLIN },
	};

	do {
		if (poll(fds, 3, -1) < 0)
			err(EXIT_LAB_FAILURE, "poll");
		for (unsigned int i = FRAME_STDOUT; i <= FRAME_STDERR; i++) {
			ssize_t size;

			if (!fds[i].revents)
				continue;
			size = read(fds[i].fd, frame_payload,
				    sizeof(frame_payload));
			if (size > 0)
				frame_send(peer_fd, i, frame_payload, size);
			else
				fds[i].fd = -1;
		}
	} while (!fds[0].revents || fds[FRAME_STDOUT].revents ||
		 fds[FRAME_STDERR].revents);
}

static void serve_connection(int peer_fd)
{
	static char *arguments[MAX_ARGUMENTS + 1];
	int stdout_pipe[2], stderr_pipe[2], status;
	uint8_t exit_code;
	pid_t child;

	for (int i = 0; frame_receive(peer_fd).type == FRAME_ARGUMENT; i++) {
		if (i == MAX_ARGUMENTS)
			errx(EXIT_LAB_FAILURE, "more than %d arguments",
			     MAX_ARGUMENTS);
		arguments[i] = strdup(frame_payload);
	}
	signal(SIGCHLD, SIG_DFL);
	if (pipe2(stdout_pipe, O_CLOEXEC) || pipe2(stderr_pipe, O_CLOEXEC))
		err(EXIT_LAB_FAILURE, "pipe");
	child = fork();
	if (child < 0)
		err(EXIT_LAB_FAILURE, "fork");
	if (!child) {
		if (!freopen("/dev/null", "r", stdin))
			err(EXIT_LAB_FAILURE, "/dev/null");
		dup2(stdout_pipe[1], STDOUT_FILENO);
		dup2(stderr_pipe[1], STDERR_FILENO);
		setsid();
		execvp(arguments[0], arguments);
		err(127, "%s", arguments[0]);
	}
	close(stdout_pipe[1]);
	close(stderr_pipe[1]);
	relay_output(peer_fd, stdout_pipe[0], stderr_pipe[0], child);
	waitpid(child, &status, 0);
	exit_code = WIFEXITED(status) ? WEXITSTATUS(status) :
					128 + WTERMSIG(status);
	frame_send(peer_fd, FRAME_STATUS, &exit_code, sizeof(exit_code));
	exit(0);
}

static int run_server(void)
{
	struct sockaddr_vm local_address = { AF_VSOCK, 0, VSOCK_PORT,
					     VMADDR_CID_ANY };
	int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 ||
	    bind(fd, (struct sockaddr *)&local_address,
		 sizeof(local_address)) ||
	    listen(fd, 8))
		err(EXIT_LAB_FAILURE, "listen");
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		int peer_fd = accept4(fd, nullptr, nullptr, SOCK_CLOEXEC);

		if (peer_fd < 0)
			err(EXIT_LAB_FAILURE, "accept");
		if (!fork())
			serve_connection(peer_fd);
		close(peer_fd);
	}
}

/* The guest may still be booting. The lab's own timeout ends the wait. */
static int connect_to_guest(unsigned int cid)
{
	struct sockaddr_vm guest_address = { AF_VSOCK, 0, VSOCK_PORT, cid };

	for (;;) {
		int fd = socket(AF_VSOCK, SOCK_STREAM, 0);

		if (fd < 0)
			err(EXIT_LAB_FAILURE, "socket");
		if (!connect(fd, (struct sockaddr *)&guest_address,
			     sizeof(guest_address)))
			return fd;
		close(fd);
		usleep(200000);
	}
}

static int execute_in_guest(unsigned int cid, char **arguments)
{
	int fd = connect_to_guest(cid);

	for (; *arguments; arguments++)
		frame_send(fd, FRAME_ARGUMENT, *arguments,
			   strlen(*arguments) + 1);
	frame_send(fd, FRAME_RUN, nullptr, 0);
	for (;;) {
		struct frame_header header = frame_receive(fd);

		if (header.type == FRAME_STATUS)
			return (uint8_t)frame_payload[0];
		write_all(header.type, frame_payload, header.size);
	}
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "serve"))
		return run_server();
	if (argc > 3 && !strcmp(argv[1], "exec"))
		return execute_in_guest(strtoul(argv[2], nullptr, 10),
					argv + 3);
	errx(2, "usage: agent serve | agent exec CID COMMAND [ARG]...");
}
