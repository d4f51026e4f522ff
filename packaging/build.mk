# install, uninstall, dist, wheel, and the Python package's tree. $(BUILD) is laid out like an
# installation, so pkg-config and CMake can use a checkout too. No installed file holds PREFIX.
PREFIX ?= /usr/local
PYTHON ?= python3
STRIP ?= strip

PACKAGE_FILES := lib/pkgconfig/sk.pc lib/cmake/sk/skConfig.cmake lib/cmake/sk/skConfigVersion.cmake
MANUAL := share/man/man1/skc.1
INSTALLED_DATA := $(PACKAGE_FILES) $(MANUAL) $(LIBSK_HEADERS:$(BUILD)/%=%) lib/libsk.a
INSTALLED_LIBRARY := lib/libsk.so.$(LIBSK_VERSION)
INSTALLED_LINKS := lib/$(LIBSK_SONAME) lib/libsk.so
FILL_IN := sed -e 's/@VERSION@/$(LIBSK_VERSION)/' -e 's/@SONAME@/$(LIBSK_SONAME)/'

.PHONY: install uninstall source-tree dist wheel python-package
all: $(addprefix $(BUILD)/,$(PACKAGE_FILES))

$(BUILD)/lib/pkgconfig/%: packaging/%.in runtime/include/sk.h
	@mkdir -p $(@D)
	$(FILL_IN) $< > $@

$(BUILD)/lib/cmake/sk/%: packaging/cmake/%.in runtime/include/sk.h
	@mkdir -p $(@D)
	$(FILL_IN) $< > $@

$(BUILD)/$(MANUAL): packaging/skc.1.in packaging/manual.awk $(BUILD)/skc
	@mkdir -p $(@D)
	$(BUILD)/skc --help | awk -f packaging/manual.awk - $< | $(FILL_IN) > $@

# The shell gets the destination from its environment, so that any name is safe.
install uninstall: export SK_DESTINATION = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
INSTALLED := "$$SK_DESTINATION"

install: $(BUILD)/skc $(addprefix $(BUILD)/,$(INSTALLED_DATA) $(INSTALLED_LIBRARY))
	install -D -m 755 $(BUILD)/skc $(INSTALLED)/bin/skc
	install -D -m 755 $(BUILD)/$(INSTALLED_LIBRARY) $(INSTALLED)/$(INSTALLED_LIBRARY)
	for file in $(INSTALLED_DATA); do install -D -m 644 $(BUILD)/$$file $(INSTALLED)/$$file || exit; done
	for link in $(INSTALLED_LINKS); do ln -sf $(notdir $(INSTALLED_LIBRARY)) $(INSTALLED)/$$link || exit; done
	cd $(INSTALLED) && $(STRIP) bin/skc && $(STRIP) -S lib/libsk.a $(INSTALLED_LIBRARY)

uninstall:
	for file in bin/skc $(INSTALLED_DATA) $(INSTALLED_LIBRARY) $(INSTALLED_LINKS); do rm -f $(INSTALLED)/$$file || exit; done
	for folder in include/brook lib/cmake/sk; do rmdir $(INSTALLED)/$$folder 2>/dev/null || true; done

RELEASE := skc-$(LIBSK_VERSION)
SOURCE_TREE ?= $(BUILD)/dist/$(RELEASE)

source-tree: $(filter $(BUILD)/generated/lexer/% $(BUILD)/generated/parser/%,$(GENERATED_SOURCES) $(GENERATED_HEADERS))
	sh packaging/source_tree.sh "$(SOURCE_TREE)" $(BUILD) $^

dist:
	rm -rf $(BUILD)/dist
	$(MAKE) --no-print-directory source-tree
	tar -C $(BUILD)/dist --sort=name --owner=0 --group=0 -czf $(BUILD)/dist/whole.tar.gz $(RELEASE)
	mv $(BUILD)/dist/whole.tar.gz $(BUILD)/$(RELEASE).tar.gz
	rm -rf $(BUILD)/dist

# An sdist, and a manylinux wheel that is built from it, in WHEELS. auditwheel copies the image
# libraries into the wheel, and tags it for the oldest glibc that it can run on.
WHEELS ?= dist
RELEASE_TOOLS := $(CURDIR)/build/tools/bin

wheel:
	@scripts/setup.sh wheel
	rm -rf $(BUILD)/unrepaired
	"$(RELEASE_TOOLS)/python" -m build --outdir $(BUILD)/unrepaired
	PATH="$(RELEASE_TOOLS):$$PATH" auditwheel repair --wheel-dir "$(WHEELS)" $(BUILD)/unrepaired/*.whl
	mv $(BUILD)/unrepaired/*.tar.gz "$(WHEELS)"
	"$(RELEASE_TOOLS)/twine" check --strict "$(WHEELS)"/$(RELEASE)*

# The package holds an installation of its own. A wheel cannot hold links, so libsk has one name.
PYTHON_PACKAGE ?= $(BUILD)/python/sk
PYTHON_SETTING = $(shell "$(PYTHON)" -c 'import sysconfig; print(sysconfig.$1)')

python-package: $(BUILD)/skc $(LIBSK_SHARED) $(LIBSK_HEADERS)
	rm -rf "$(PYTHON_PACKAGE)"
	mkdir -p "$(PYTHON_PACKAGE)/bin" "$(PYTHON_PACKAGE)/lib" "$(PYTHON_PACKAGE)/lsp" "$(PYTHON_PACKAGE)/pytorch"
	cp python/sk/lsp/*.py docs/language.md "$(PYTHON_PACKAGE)/lsp"
	cp python/sk/pytorch/*.py "$(PYTHON_PACKAGE)/pytorch"
	cp -R python/sk/*.py python/sk/*.pyi python/sk/py.typed $(BUILD)/include "$(PYTHON_PACKAGE)"
	cp $(BUILD)/skc "$(PYTHON_PACKAGE)/bin"
	mkdir "$(PYTHON_PACKAGE)/libraries"
	for file in $(notdir $(wildcard stdlib/*.sk)); do echo "#include <$$file>" > "$(PYTHON_PACKAGE)/libraries/$$file"; done
	cp -L $(LIBSK_STATIC) $(BUILD)/lib/$(LIBSK_SONAME) "$(PYTHON_PACKAGE)/lib"
	$(CC) $(C_STANDARD) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC \
	    -fvisibility=hidden -I. -Iruntime/include -isystem "$(call PYTHON_SETTING,get_path("include"))" \
	    python/native/*.c $(LIBSK_SHARED) -lm -Wl,-rpath,'$$ORIGIN/lib' \
	    -o "$(PYTHON_PACKAGE)/_native$(call PYTHON_SETTING,get_config_var("EXT_SUFFIX"))"
	cd "$(PYTHON_PACKAGE)" && $(STRIP) -S bin/skc lib/* _native*.so
