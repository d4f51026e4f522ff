# skc: the compiler, the command line, and libsk for `skc run` and `skc devices`.
DRIVER_SOURCES := $(sort $(wildcard driver/*.c driver/*/*.c))
DRIVER_OBJECTS := $(DRIVER_SOURCES:%.c=$(BUILD)/objects/%.o)

# Without libpng, libjpeg-turbo or libtiff, skc builds and refuses just that format. PNG=no, JPEG=no
# or TIFF=no asks for that.
declares = $(shell $(CC) $(CPPFLAGS) -E -include stdio.h -include $1 -x c /dev/null 2>/dev/null \
    | grep -q $2 && echo yes || echo no)
PNG := $(call declares,png.h,png_get_eXIf_1)
JPEG := $(call declares,jpeglib.h,jpeg_read_icc_profile)
TIFF := $(call declares,tiffio.h,TIFFClientOpen)
if_built_with = $(if $(filter yes,$($1)),$2)
IMAGE_FLAGS := $(foreach format,PNG JPEG TIFF,$(call if_built_with,$(format),-DHAVE_$(format)))
IMAGE_LIBS := $(call if_built_with,PNG,-lpng) $(call if_built_with,JPEG,-ljpeg) \
    $(call if_built_with,TIFF,-ltiff)
IMAGE_OBJECTS := $(addprefix $(BUILD)/objects/driver/data/,png.o jpeg.o tiff.o)
IMAGE_STAMP := $(BUILD)/objects/driver/png-$(PNG)-jpeg-$(JPEG)-tiff-$(TIFF).stamp

$(IMAGE_STAMP):
	@mkdir -p $(@D)
	@rm -f $(@D)/*.stamp
	@touch $@

$(IMAGE_OBJECTS): COMPILER_FLAGS += $(IMAGE_FLAGS)
$(IMAGE_OBJECTS): $(IMAGE_STAMP)

# Loops over every sample of an image, which GCC leaves scalar at -O2.
$(addprefix $(BUILD)/objects/driver/data/,pixels.o pnm.o): COMPILER_FLAGS += -ftree-vectorize \
    -fno-trapping-math

$(BUILD)/skc: $(DRIVER_OBJECTS) $(BUILD)/libskc.a $(LIBSK_STATIC) driver/exports.list \
    | $(LIBSK_SHARED) $(LIBSK_HEADERS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(DRIVER_OBJECTS) $(BUILD)/libskc.a \
	    -Wl,--whole-archive $(LIBSK_STATIC) -Wl,--no-whole-archive \
	    -Wl,--dynamic-list=driver/exports.list $(IMAGE_LIBS) $(LIBSK_LIBS) -o $@

all: $(BUILD)/skc

-include $(DRIVER_OBJECTS:.o=.d)
