# The optional libraries of the outbox.  Each is used if pkg-config knows it,
# unless make is given WITH_CURL=no or WITH_KAFKA=no.

PKG_CONFIG ?= pkg-config
outbox_finds = $(shell $(PKG_CONFIG) --exists '$(1)' 2>/dev/null && echo yes || echo no)

WITH_CURL ?= $(call outbox_finds,libcurl >= 7.66)
WITH_KAFKA ?= $(call outbox_finds,rdkafka >= 1.0)

ifeq ($(WITH_CURL),yes)
OUTBOX_PACKAGES += libcurl
OUTBOX_CPPFLAGS += -DCDC_WITH_CURL
endif
ifeq ($(WITH_KAFKA),yes)
OUTBOX_PACKAGES += rdkafka
OUTBOX_CPPFLAGS += -DCDC_WITH_KAFKA
endif
ifdef OUTBOX_PACKAGES
OUTBOX_CPPFLAGS += $(shell $(PKG_CONFIG) --cflags $(OUTBOX_PACKAGES))
SHLIB_LINK += $(shell $(PKG_CONFIG) --libs $(OUTBOX_PACKAGES))
endif

# The stamp is named after the choice, so that another choice builds them again.
OUTBOX_TRANSPORTS = src/outbox/http.o src/outbox/kafka.o
OUTBOX_STAMP := .build/outbox-curl-$(WITH_CURL)-kafka-$(WITH_KAFKA)
$(OUTBOX_TRANSPORTS): override CPPFLAGS += $(OUTBOX_CPPFLAGS)
$(OUTBOX_TRANSPORTS): $(OUTBOX_STAMP)
$(OUTBOX_STAMP):
	@mkdir -p $(@D) && rm -f .build/outbox-* && touch $@
	@echo "Outbox handlers: http $(WITH_CURL) (libcurl), kafka $(WITH_KAFKA) (librdkafka)"

# PGXS makes every file secondary, and a missing one would not be missed.
ifeq (,$(wildcard $(OUTBOX_STAMP)))
.PHONY: $(OUTBOX_STAMP)
endif
