# SPDX-License-Identifier: GPL-2.0
# What tools/lab/run lays over the lab's root, beside the product.

$(B)/lab-agent: $(call objects,tools/lab/agent.c)
	$(call step,LD) $(LINK) -o $@ $^

.PHONY: lab-stage
lab-stage: $(B)/lab-agent
	install -D $(B)/lab-agent $(DESTDIR)/usr/lib/lab/agent
	install -t $(DESTDIR)/usr/lib/lab tools/lab/inside/init-* tools/lab/inside/*.conf
	install -D -t $(DESTDIR)/usr/bin tools/lab/inside/lab-*
