# libsk. Its objects are joined into one, in which only the sk_ names stay global, so the static
# library cannot clash with a program's own names.
LIBSK_VERSION := $(shell sed -n 's/^.define SK_VERSION "\(.*\)"/\1/p' runtime/include/sk.h)
LIBSK_SONAME := libsk.so.$(firstword $(subst ., ,$(LIBSK_VERSION)))
LIBSK_STATIC := $(BUILD)/lib/libsk.a
LIBSK_SHARED := $(BUILD)/lib/libsk.so
LIBSK_LIBS := -lm -lpthread -ldl
LIBSK_HEADERS := $(patsubst runtime/%,$(BUILD)/%,$(shell find runtime/include -type f))
LIBSK_SOURCES := $(sort $(shell find runtime -name '*.c'))
LIBSK_OBJECTS := $(LIBSK_SOURCES:%.c=$(BUILD)/objects/%.o)
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)

$(LIBSK_OBJECTS): $(BUILD)/objects/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(C_STANDARD) $(WARNINGS) -I. -Iruntime/include $(CPPFLAGS) $(CFLAGS) \
	    -fPIC -fno-semantic-interposition -fno-lto -MMD -MP -c $< -o $@

$(BUILD)/objects/libsk.o: $(LIBSK_OBJECTS)
	$(CC) -r -nostdlib $^ -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='sk_*' $@

$(LIBSK_STATIC): $(BUILD)/objects/libsk.o
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

# The library's threads outlive a dlclose, so it is never unloaded.
$(LIBSK_SHARED).$(LIBSK_VERSION): $(BUILD)/objects/libsk.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(LIBSK_SONAME) -Wl,-z,nodelete \
	    -Wl,-Bsymbolic-functions $^ $(LIBSK_LIBS) -o $@

$(LIBSK_SHARED): $(LIBSK_SHARED).$(LIBSK_VERSION)
	ln -sf $(<F) $(@D)/$(LIBSK_SONAME)
	ln -sf $(LIBSK_SONAME) $@

$(LIBSK_HEADERS): $(BUILD)/%: runtime/%
	@mkdir -p $(@D)
	cp $< $@

.PHONY: libsk
libsk: $(LIBSK_STATIC) $(LIBSK_SHARED) $(LIBSK_HEADERS)
all: libsk

-include $(LIBSK_OBJECTS:.o=.d)
