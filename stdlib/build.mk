# Compiles the text of every SK file under stdlib/ into skc.
LIBRARY_FILES := $(sort $(shell find stdlib -name '*.sk'))
LIBRARY_FOLDERS := $(sort $(dir $(LIBRARY_FILES)))

GENERATED_SOURCES += $(BUILD)/generated/library_files.c

# Depending on the folders catches a file that was removed or renamed.
$(BUILD)/generated/library_files.c: stdlib/embed.sh $(LIBRARY_FILES) $(LIBRARY_FOLDERS)
	@mkdir -p $(@D)
	sh stdlib/embed.sh $(LIBRARY_FILES) > $@

# The coefficients are committed, so only changing their script needs Sollya.
.PHONY: math-coefficients
math-coefficients:
	for type in float double; do \
	    sollya stdlib/math/coefficients.sollya --args $$type > $(BUILD)/coefficients.sk && \
	    mv $(BUILD)/coefficients.sk stdlib/math/$${type}_coefficients.sk || exit 1; \
	done
