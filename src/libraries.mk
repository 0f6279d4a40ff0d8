# The optional libraries.  Each is used if pkg-config knows it,
# unless make is given WITH_CURL=no or WITH_KAFKA=no.

PKG_CONFIG ?= pkg-config
pkg_config_finds = $(shell $(PKG_CONFIG) --exists '$(1)' 2>/dev/null && echo yes || echo no)

WITH_CURL ?= $(call pkg_config_finds,libcurl >= 7.66)
WITH_KAFKA ?= $(call pkg_config_finds,rdkafka >= 1.0)

ifeq ($(WITH_CURL),yes)
OPTIONAL_PACKAGES += libcurl
OPTIONAL_CPPFLAGS += -DCDC_WITH_CURL
endif
ifeq ($(WITH_KAFKA),yes)
OPTIONAL_PACKAGES += rdkafka
OPTIONAL_CPPFLAGS += -DCDC_WITH_KAFKA
endif
ifdef OPTIONAL_PACKAGES
OPTIONAL_CPPFLAGS += $(shell $(PKG_CONFIG) --cflags $(OPTIONAL_PACKAGES))
SHLIB_LINK += $(shell $(PKG_CONFIG) --libs $(OPTIONAL_PACKAGES))
endif

# The stamp is named after the choice, so that another choice builds them again.
OPTIONAL_USERS = src/common/curl.o src/common/rdkafka.o src/outbox/http.o src/outbox/kafka.o \
	$(filter src/kafka/%,$(OBJS))
OPTIONAL_STAMP := .build/with-curl-$(WITH_CURL)-kafka-$(WITH_KAFKA)
$(OPTIONAL_USERS): override CPPFLAGS += $(OPTIONAL_CPPFLAGS)
$(OPTIONAL_USERS): $(OPTIONAL_STAMP)
$(OPTIONAL_STAMP):
	@mkdir -p $(@D) && rm -f .build/with-* && touch $@
	@echo "Optional libraries: libcurl $(WITH_CURL), librdkafka $(WITH_KAFKA)"

# PGXS makes every file secondary, and a missing one would not be missed.
ifeq (,$(wildcard $(OPTIONAL_STAMP)))
.PHONY: $(OPTIONAL_STAMP)
endif
