# `make fuzz` runs each libFuzzer target under ASan and UBSan; `make fuzz-parser` runs one. The
# corpora start from the tests and examples, and are kept with any findings in $(BUILD)/fuzz.
FUZZ_SECONDS ?= 120
SOURCE_FUZZERS := preprocessor parser checker host_text
DATA_FUZZERS := npy pnm tiff
FUZZERS := $(SOURCE_FUZZERS) $(DATA_FUZZERS)
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_LINK = clang $(COMPILER_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@

.PHONY: fuzz fuzz-library $(FUZZERS:%=fuzz-%)

fuzz: $(FUZZERS:%=fuzz-%)

fuzz-library:
	@$(MAKE) --no-print-directory -s $(FUZZ_BUILD)/libskc.a BUILD=$(FUZZ_BUILD) CC=clang \
	    CFLAGS="$(FUZZ_FLAGS) -fsanitize=fuzzer-no-link"

$(SOURCE_FUZZERS:%=$(FUZZ_BUILD)/%): $(FUZZ_BUILD)/%: fuzz-library
	$(FUZZ_LINK) -DFUZZ_TARGET='"$*"' tests/fuzz/front_end.c $(FUZZ_BUILD)/libskc.a -lm
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	@find tests examples \( -name '*.sk' -o -name '*.br' \) -size -8k \
	    -exec cp {} $(FUZZ_BUILD)/corpus/$* \;

$(DATA_FUZZERS:%=$(FUZZ_BUILD)/%): $(FUZZ_BUILD)/%: fuzz-library $(LIBSK_STATIC)
	$(FUZZ_LINK) tests/fuzz/$*.c $(wildcard driver/data/*.c) driver/paths.c driver/threads.c \
	    $(IMAGE_FLAGS) $(FUZZ_BUILD)/libskc.a $(LIBSK_STATIC) $(IMAGE_LIBS) $(LIBSK_LIBS)
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	tests/fuzz/$*_seeds.py $(FUZZ_BUILD)/corpus/$*

FUZZ_WORDS = $(CURDIR)/tests/fuzz/$(if $(filter $(DATA_FUZZERS),$*),$*,words).dict

$(FUZZERS:%=fuzz-%): fuzz-%: $(FUZZ_BUILD)/%
	cd $(FUZZ_BUILD) && ./$* corpus/$* -max_total_time=$(FUZZ_SECONDS) -max_len=4096 \
	    -timeout=60 -rss_limit_mb=2048 -dict=$(FUZZ_WORDS) -verbosity=0 -print_final_stats=1
