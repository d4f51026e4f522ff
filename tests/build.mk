# `make test` sets the machine up and runs everything; `make check` and tests/run.py run a part.
SANITIZED := $(BUILD)/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
JOBS ?= $(shell nproc)
GOLDEN := lens.sk.h lens.ptx lens.cl
QUICK_TESTS := differential golden ir lit language/test_refusals.py driver/test_compile.py \
    driver/test_run.py $(addprefix execution/,cpu folds host language regressions reports schedules shapes/views.sk)

.PHONY: check test sanitized simulator golden lint

simulator: $(BUILD)/simulator/libcuda.so.1

$(BUILD)/simulator/libcuda.so.1: $(wildcard tests/simulator/*.[ch]) runtime/cuda_api.h
	@mkdir -p $(@D)
	$(CC) $(C_STANDARD) -I. -O2 -flto -g -shared -fPIC -Wl,-Bsymbolic $(filter %.c,$^) -o $@ -lm

check:
	@$(MAKE) --no-print-directory -s -j$(JOBS) all
	@SK_TEST_BUILD=$(BUILD) tests/run.py -j$(JOBS) --on cpu,ptxas $(addprefix tests/,$(QUICK_TESTS))

# Set-up comes before a second make, which then sees what was installed.
test:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory -s -j$(JOBS) all sanitized simulator
	@SK_TEST_BUILD=$(BUILD) tests/run.py -j$(JOBS) --sanitized $(SANITIZED)

sanitized:
	@$(MAKE) --no-print-directory all BUILD=$(SANITIZED) CFLAGS="-O0 -g $(SANITIZERS)" \
	    LDFLAGS="$(SANITIZERS)"

golden: all
	$(BUILD)/skc examples/lens.sk --out-dir $(BUILD)/golden
	$(BUILD)/skc examples/lens.sk --emit=ir -o tests/golden/lens.ir
	cp $(addprefix $(BUILD)/golden/,$(GOLDEN)) tests/golden/

lint:
	@scripts/setup.sh lint
	@$(MAKE) --no-print-directory -s -j$(JOBS) all
	@BUILD=$(BUILD) scripts/lint.sh

include $(wildcard tests/fuzz/build.mk)
