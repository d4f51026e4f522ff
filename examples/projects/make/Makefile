# A C program with two .sk files. It needs skc on PATH, and sk.pc where pkg-config looks.
SKC ?= skc
KERNELS := motion.sk survey.sk
CFLAGS ?= -O2
CPPFLAGS += $(shell pkg-config --cflags sk)
LDLIBS += $(shell pkg-config --libs sk)

particles: main.o $(KERNELS:=.o)
	$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

main.o: particle.h $(KERNELS:=.h)

# -MD records what each file includes.
%.sk.c %.sk.h: %.sk
	$(SKC) -MD $<

# Keeps make from trying to link motion.sk out of motion.sk.c.
$(KERNELS): ;

.PHONY: clean
.SECONDARY: $(KERNELS:=.c)

clean:
	rm -f particles *.o *.sk.? *.ptx *.cl

-include $(wildcard *.sk.d)
