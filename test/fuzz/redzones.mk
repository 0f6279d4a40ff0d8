# Read before the Makefile.  These files never free or resize what they allocate.
REDZONES := -include $(dir $(lastword $(MAKEFILE_LIST)))redzones.h

# PGXS takes the first makefile's directory for that of the sources.
MAKEFILE_LIST :=

src/formats/%.o: override CPPFLAGS += $(REDZONES)
src/ingest/draft.o src/codec/object.o: override CPPFLAGS += $(REDZONES)
src/formats/format.o: override CPPFLAGS += -DCOPY_MESSAGE_TEXT
