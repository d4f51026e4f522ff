# `make fuzz` runs each libFuzzer target under ASan and UBSan; `make fuzz-parser` runs one. The
# corpus starts from the tests and examples, and is kept with any findings in $(BUILD)/fuzz.
FUZZ_SECONDS ?= 120
FUZZ_TARGETS := preprocessor parser checker host_text
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: fuzz fuzz-library $(FUZZ_TARGETS:%=fuzz-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

fuzz-library:
	@$(MAKE) --no-print-directory -s $(FUZZ_BUILD)/libskc.a BUILD=$(FUZZ_BUILD) CC=clang \
	    CFLAGS="$(FUZZ_FLAGS) -fsanitize=fuzzer-no-link"

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzz-library
	clang $(COMPILER_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer -DFUZZ_TARGET='"$*"' \
	    tests/fuzz/front_end.c $(FUZZ_BUILD)/libskc.a -lm -o $(FUZZ_BUILD)/$*
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	@find tests examples \( -name '*.sk' -o -name '*.br' \) -size -8k \
	    -exec cp {} $(FUZZ_BUILD)/corpus/$* \;
	cd $(FUZZ_BUILD) && nice ./$* corpus/$* -max_total_time=$(FUZZ_SECONDS) -max_len=4096 \
	    -timeout=60 -rss_limit_mb=2048 -dict=$(CURDIR)/tests/fuzz/words.dict -verbosity=0 \
	    -print_final_stats=1
