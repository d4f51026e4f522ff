# A source tarball carries the generated parser, so Bison runs only where it is installed or needed.
BISON ?= bison
PARSER := $(BUILD)/generated/parser/grammar

GENERATED_SOURCES += $(PARSER).c
GENERATED_HEADERS += $(PARSER).h

ifneq ($(shell command -v $(BISON))$(if $(wildcard $(PARSER).c),,missing),)
$(PARSER).c: parser/grammar.y
	@mkdir -p $(@D)
	$(BISON) -Wall -Werror --defines=$(PARSER).h -o $@ $<

$(PARSER).h: $(PARSER).c
	@test -f $@ || $(BISON) --defines=$@ -o $< parser/grammar.y
endif
