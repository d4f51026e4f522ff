# The library's sorts come from the compiler. Their file keeps its date unless its text changes.
SORT_GENERATOR := $(BUILD)/generate_sort
SORT_KERNELS := $(BUILD)/generated/sort_kernels.c

$(SORT_GENERATOR): $(BUILD)/objects/tools/generate_sort.o $(BUILD)/libskc.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lm -o $@

# An installation holds their device code three times, so that loses its indentation.
$(SORT_KERNELS).new: $(SORT_GENERATOR)
	@mkdir -p $(@D)
	$< >$@
	@sed -i -E 's/^( *") {4,}/\1/' $@

$(SORT_KERNELS): $(SORT_KERNELS).new
	@cmp -s $< $@ || cp $< $@

# Instrumenting these takes a minute, and the tests of sorts check the same generated code.
$(BUILD)/objects/sort_kernels.o: $(SORT_KERNELS) runtime/sort_kernels.h runtime/include/sk_abi.h
	$(CC) $(C_STANDARD) $(WARNINGS) -I. -Iruntime/include $(CPPFLAGS) \
	    $(filter-out -fsanitize=%,$(CFLAGS)) -fPIC -fno-lto -c $< -o $@

$(BUILD)/objects/libsk.o: $(BUILD)/objects/sort_kernels.o

-include $(BUILD)/objects/tools/generate_sort.d
