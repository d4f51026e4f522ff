# `make` builds build/skc and libsk. The other targets are in the included files.
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra
C_STANDARD := -std=c11 -D_GNU_SOURCE -ffp-contract=off

COMPILER_FOLDERS := support lexer parser ir backends stdlib
COMPILER_SOURCES := $(sort $(shell find $(wildcard $(COMPILER_FOLDERS)) -name '*.c'))
COMPILER_FLAGS = $(C_STANDARD) $(WARNINGS) -I. -I$(BUILD)/generated -Iruntime/include

# A folder's build.mk adds to these: C files that it writes under $(BUILD)/generated, and headers
# that must exist before anything is compiled.
GENERATED_SOURCES :=
GENERATED_HEADERS :=

.PHONY: all clean
.DELETE_ON_ERROR:
all:

include $(wildcard $(addsuffix /build.mk,$(COMPILER_FOLDERS)))

COMPILER_OBJECTS := $(COMPILER_SOURCES:%.c=$(BUILD)/objects/%.o) \
    $(GENERATED_SOURCES:$(BUILD)/generated/%.c=$(BUILD)/objects/generated/%.o)

$(BUILD)/objects/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(COMPILER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/objects/generated/%.o: $(BUILD)/generated/%.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(COMPILER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libskc.a: $(COMPILER_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

all: $(BUILD)/libskc.a

include $(wildcard $(addsuffix /build.mk,runtime driver packaging tests bench examples))

clean:
	rm -rf $(BUILD)

-include $(COMPILER_OBJECTS:.o=.d)
