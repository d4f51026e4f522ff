# skc: the compiler, the command line, and libsk for `skc run` and `skc devices`.
DRIVER_SOURCES := $(sort $(wildcard driver/*.c driver/data/*.c))
DRIVER_OBJECTS := $(DRIVER_SOURCES:%.c=$(BUILD)/objects/%.o)

# Without libpng or libjpeg, skc builds and refuses just that format. PNG=no or JPEG=no asks for that.
has_header = $(shell $(CC) $(CPPFLAGS) -E -include stdio.h -include $1 -x c /dev/null >/dev/null 2>&1 \
    && echo yes || echo no)
PNG := $(call has_header,png.h)
JPEG := $(call has_header,jpeglib.h)
IMAGE_FLAGS := $(if $(filter yes,$(PNG)),-DHAVE_PNG) $(if $(filter yes,$(JPEG)),-DHAVE_JPEG)
IMAGE_LIBS := $(if $(filter yes,$(PNG)),-lpng) $(if $(filter yes,$(JPEG)),-ljpeg)
IMAGE_OBJECTS := $(addprefix $(BUILD)/objects/driver/data/,png.o jpeg.o)
IMAGE_STAMP := $(BUILD)/objects/driver/png-$(PNG)-jpeg-$(JPEG).stamp

$(IMAGE_STAMP):
	@mkdir -p $(@D)
	@rm -f $(@D)/*.stamp
	@touch $@

$(IMAGE_OBJECTS): COMPILER_FLAGS += $(IMAGE_FLAGS)
$(IMAGE_OBJECTS): $(IMAGE_STAMP)

$(BUILD)/skc: $(DRIVER_OBJECTS) $(BUILD)/libskc.a $(LIBSK_STATIC) driver/exports.list \
    | $(LIBSK_SHARED) $(LIBSK_HEADERS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(DRIVER_OBJECTS) $(BUILD)/libskc.a \
	    -Wl,--whole-archive $(LIBSK_STATIC) -Wl,--no-whole-archive \
	    -Wl,--dynamic-list=driver/exports.list $(IMAGE_LIBS) $(LIBSK_LIBS) -o $@

all: $(BUILD)/skc

-include $(DRIVER_OBJECTS:.o=.d)
