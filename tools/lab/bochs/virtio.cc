// SPDX-License-Identifier: GPL-2.0
/*
 * The lab host's disks, shared directories and network link, as legacy virtio PCI devices,
 * so that it is the same system under Bochs as under QEMU. Each request is
 * served while the CPU that asks for it waits.
 *
 *   LAB_ROOT, LAB_PAYLOAD   the files of two read-only disks
 *   LAB_SHARE, LAB_OUT      the directories with the 9P tags "lab" and "out"
 *   LAB_CABLE               "listen" or "connect", on the socket ./cable
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "iodev/iodev.h"
#include "iodev/pci.h"

#define VIRTIO_RING_NO_LEGACY
#include <linux/virtio_ids.h>
#include <linux/virtio_pci.h>
#include <linux/virtio_ring.h>

#define QUEUE_SIZE 128
#define NR_PORTS 64
#define CONFIG_PORT VIRTIO_PCI_CONFIG_OFF(false)

typedef std::string bytes;

template <typename T> static T read_guest(Bit64u address)
{
	T value;

	DEV_MEM_READ_PHYSICAL_DMA(address, sizeof(value), (Bit8u *)&value);
	return value;
}

template <typename T> static void write_guest(Bit64u address, T value)
{
	DEV_MEM_WRITE_PHYSICAL_DMA(address, sizeof(value), (Bit8u *)&value);
}

template <typename T> static bytes to_bytes(T value)
{
	return bytes((char *)&value, sizeof(value));
}

static void send_all(int fd, const bytes &data)
{
	if (send(fd, data.data(), data.size(), MSG_NOSIGNAL) !=
	    (ssize_t)data.size())
		err(EXIT_FAILURE, "virtio: send");
}

static bytes receive_all(int fd, size_t size)
{
	bytes data(size, 0);

	if (recv(fd, &data[0], size, MSG_WAITALL) != (ssize_t)size)
		errx(EXIT_FAILURE, "virtio: connection closed");
	return data;
}

/* One chain of descriptors. */
struct request {
	Bit16u head;
	bytes input;
	std::vector<vring_desc> output_descriptors; /* for the reply */
	size_t output_size;
};

/* The descriptors, then the driver's ring; on the next page, the device's. */
struct queue {
	Bit64u base;
	Bit16u last_avail_index, used_index;

	bool pop_request(struct request *req)
	{
		Bit64u avail_ring = base + QUEUE_SIZE * sizeof(vring_desc);
		vring_desc descriptor;

		if (!base ||
		    read_guest<Bit16u>(avail_ring + 2) == last_avail_index)
			return false;
		*req = { read_guest<Bit16u>(
			avail_ring + 4 + last_avail_index++ % QUEUE_SIZE * 2) };
		descriptor.next = req->head;
		do {
			size_t size = req->input.size();

			descriptor = read_guest<vring_desc>(
				base + descriptor.next * sizeof(descriptor));
			if (descriptor.flags & VRING_DESC_F_WRITE) {
				req->output_descriptors.push_back(descriptor);
				req->output_size += descriptor.len;
				continue;
			}
			req->input.resize(size + descriptor.len);
			DEV_MEM_READ_PHYSICAL_DMA(descriptor.addr,
						  descriptor.len,
						  (Bit8u *)&req->input[size]);
		} while (descriptor.flags & VRING_DESC_F_NEXT);
		return true;
	}

	void push_reply(const struct request &req, const bytes &reply)
	{
		Bit64u used = base + VIRTIO_PCI_VRING_ALIGN;
		Bit32u nr_written = 0;

		for (const vring_desc &descriptor : req.output_descriptors) {
			size_t size = BX_MIN(descriptor.len,
					     reply.size() - nr_written);

			DEV_MEM_WRITE_PHYSICAL_DMA(descriptor.addr, size,
						   (Bit8u *)&reply[nr_written]);
			nr_written += size;
		}
		write_guest(used + 4 +
				    used_index % QUEUE_SIZE *
					    sizeof(vring_used_elem),
			    vring_used_elem{ req.head, nr_written });
		write_guest(used + 2, ++used_index);
	}
};

class virtio_device : public bx_pci_device_c
{
      public:
	virtio_device(Bit16u type, Bit32u device_features)
	    : features(device_features)
	{
		static const std::vector<Bit8u> access_size_masks(NR_PORTS, 7);
		static Bit8u next_slot = 8;

		devfn = BX_PCI_DEVICE(next_slot++, 0);
		DEV_register_pci_handlers(this, &devfn, "virtio", "virtio");
		init_pci_conf(0x1af4, 0x1000 + type - 1, 0, 0xff0000, 0,
			      BX_PCI_INTA);
		pci_conf[0x2e] = type; /* the subsystem */
		init_bar_io(0, NR_PORTS, read_port, write_port,
			    access_size_masks.data());
	}

	void pci_write_handler(Bit8u address, Bit32u value, unsigned int size)
	{
		if (address == 4)
			pci_conf[4] = value; /* the command register */
	}

      protected:
	bytes config;
	struct queue queues[2] = {};

	/* Returns the reply to a request in the queue that was notified. */
	virtual bytes handle_request(const struct request &req) = 0;

	virtual bool is_receive_queue(unsigned int index)
	{
		return false;
	}

	void set_irq(bool raised)
	{
		pending = raised;
		DEV_pci_set_irq(devfn, BX_PCI_INTA, raised);
	}

      private:
	Bit8u devfn, status = 0;
	Bit32u features, selected_queue = 0;
	bool pending = false;

	void notify(unsigned int index)
	{
		struct request req;

		while (!is_receive_queue(index) &&
		       queues[index].pop_request(&req)) {
			queues[index].push_reply(req, handle_request(req));
			set_irq(true);
		}
	}

	static Bit32u read_port(void *self, Bit32u port, unsigned int size)
	{
		virtio_device *device = (virtio_device *)self;
		Bit32u value = device->pending;

		switch (port %= NR_PORTS) {
		case VIRTIO_PCI_HOST_FEATURES:
			return device->features;
		case VIRTIO_PCI_QUEUE_PFN:
			return device->queues[device->selected_queue].base >>
			       VIRTIO_PCI_QUEUE_ADDR_SHIFT;
		case VIRTIO_PCI_QUEUE_NUM:
			return QUEUE_SIZE;
		case VIRTIO_PCI_STATUS:
			return device->status;
		case VIRTIO_PCI_ISR:
			device->set_irq(false);
			return value;
		}
		value = 0;
		if (port - CONFIG_PORT < device->config.size())
			device->config.copy((char *)&value, size,
					    port - CONFIG_PORT);
		return value;
	}

	static void write_port(void *self, Bit32u port, Bit32u value,
			       unsigned int size)
	{
		virtio_device *device = (virtio_device *)self;

		switch (port % NR_PORTS) {
		case VIRTIO_PCI_QUEUE_PFN:
			device->queues[device->selected_queue] = {
				(Bit64u)value << VIRTIO_PCI_QUEUE_ADDR_SHIFT
			};
			break;
		case VIRTIO_PCI_QUEUE_SEL:
			device->selected_queue = value & 1;
			break;
		case VIRTIO_PCI_QUEUE_NOTIFY:
			device->notify(value & 1);
			break;
		case VIRTIO_PCI_STATUS:
			device->status = value;
			if (!value)
				device->queues[0] = device->queues[1] = {};
		}
	}
};

class virtio_blk : public virtio_device
{
      public:
	explicit virtio_blk(const char *path)
	    : virtio_device(VIRTIO_ID_BLOCK, FEATURE_SEG_MAX | FEATURE_RO),
	      fd(open(path, O_RDONLY | O_CLOEXEC))
	{
		struct stat file;

		if (fstat(fd, &file))
			err(EXIT_FAILURE, "%s", path);
		config = to_bytes<Bit64u>(file.st_size / SECTOR_BYTES) +
			 to_bytes<Bit32u>(0) + to_bytes<Bit32u>(QUEUE_SIZE - 2);
	}

      private:
	enum {
		FEATURE_SEG_MAX = 1 << 2,
		FEATURE_RO = 1 << 5,
		SECTOR_BYTES = 512,
		STATUS_UNSUPP = 2,
	};
	int fd;

	/* A request is a type, which is 0 to read, and a sector. */
	bytes handle_request(const struct request &req)
	{
		const Bit64u *header = (const Bit64u *)req.input.data();
		ssize_t size = req.output_size - 1;
		bytes reply(req.output_size, 0);

		if ((Bit32u)header[0] ||
		    pread(fd, &reply[0], size, header[1] * SECTOR_BYTES) !=
			    size)
			reply.back() = STATUS_UNSUPP;
		return reply;
	}
};

/* diod serves it, under the name /proc/self/fd/9/. and with our own rights. */
class virtio_9p : public virtio_device
{
      public:
	virtio_9p(const bytes &tag, const char *path)
	    : virtio_device(VIRTIO_ID_9P, FEATURE_MOUNT_TAG)
	{
		int socket_fds[2];

		config = to_bytes<Bit16u>(tag.size()) + tag;
		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0,
			       socket_fds))
			err(EXIT_FAILURE, "socketpair");
		if (!fork())
			exec_diod(socket_fds[1], path);
		close(socket_fds[1]);
		fd = socket_fds[0];
	}

      private:
	enum {
		FEATURE_MOUNT_TAG = 1
	};
	int fd;

	static void exec_diod(int connection, const char *path)
	{
		if (dup2(connection, 0) < 0 ||
		    dup2(open(path, O_RDONLY | O_DIRECTORY), 9) < 0)
			err(EXIT_FAILURE, "%s", path);
		execlp("diod", "diod", "--foreground", "--no-auth", "--rfdno=0",
		       "--wfdno=0", "--nwthreads=1", "--config-file=/dev/null",
		       "--logdest=stderr", "--allsquash", "--squashuser",
		       getpwuid(getuid())->pw_name,
		       "--export=/proc/self/fd/9/.", NULL);
		err(EXIT_FAILURE, "diod");
	}

	/* A message begins with its whole size. */
	bytes handle_request(const struct request &req)
	{
		bytes size;

		send_all(fd, req.input);
		size = receive_all(fd, sizeof(Bit32u));
		return size +
		       receive_all(fd, *(Bit32u *)&size[0] - size.size());
	}
};

/* It speaks to QEMU's stream back end too: each frame follows its length. */
class virtio_net : public virtio_device
{
      public:
	explicit virtio_net(bool is_server) : virtio_device(VIRTIO_ID_NET, 0)
	{
		struct sockaddr_un name = { AF_UNIX, "cable" };
		struct sockaddr *address = (struct sockaddr *)&name;

		fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
		if (is_server && !bind(fd, address, sizeof(name)) &&
		    !listen(fd, 1))
			fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
		else if (is_server)
			err(EXIT_FAILURE, "listening on ./cable");
		while (!is_server && connect(fd, address, sizeof(name)))
			usleep(100000);
		DEV_register_timer(this, poll, POLL_US, true, true, "cable");
	}

      private:
	enum {
		RECEIVE_QUEUE = 0,
		HEADER_SIZE = 10,
		POLL_US = 200,
	};
	int fd;
	bytes incoming, outgoing;

	bool is_receive_queue(unsigned int index)
	{
		return index == RECEIVE_QUEUE;
	}

	bytes handle_request(const struct request &req)
	{
		bytes frame = req.input.substr(HEADER_SIZE);

		outgoing += to_bytes(htonl(frame.size())) + frame;
		return "";
	}

	/* Neither side may wait for the other, which may be sending too. */
	void transfer_frames(void)
	{
		char buffer[1 << 16];
		ssize_t size = recv(fd, buffer, sizeof(buffer), MSG_DONTWAIT);

		incoming.append(buffer, BX_MAX(size, 0));
		size = send(fd, outgoing.data(), outgoing.size(),
			    MSG_DONTWAIT | MSG_NOSIGNAL);
		outgoing.erase(0, BX_MAX(size, 0));
	}

	static void poll(void *self)
	{
		virtio_net *device = (virtio_net *)self;
		struct queue *rx_queue = &device->queues[RECEIVE_QUEUE];
		struct request req;

		device->transfer_frames();
		while (device->incoming.size() >= 4) {
			size_t size = ntohl(*(Bit32u *)&device->incoming[0]);

			if (device->incoming.size() < 4 + size ||
			    !rx_queue->pop_request(&req))
				break;
			rx_queue->push_reply(
				req, bytes(HEADER_SIZE, 0) +
					     device->incoming.substr(4, size));
			device->incoming.erase(0, 4 + size);
			device->set_irq(true);
		}
	}
};

static const char *get_required_env(const char *name)
{
	if (!getenv(name))
		errx(EXIT_FAILURE, "%s is not set", name);
	return getenv(name);
}

void lab_add_devices(void)
{
	new virtio_blk(get_required_env("LAB_ROOT"));
	new virtio_blk(get_required_env("LAB_PAYLOAD"));
	new virtio_9p("lab", get_required_env("LAB_SHARE"));
	new virtio_9p("out", get_required_env("LAB_OUT"));
	if (*get_required_env("LAB_CABLE"))
		new virtio_net(
			!strcmp(get_required_env("LAB_CABLE"), "listen"));
}
