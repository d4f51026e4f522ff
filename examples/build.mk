# `make demo` bends a test chart and straightens it with lens.sk, on the best device present.
DEMO := $(BUILD)/demo
DEMO_LENS := k=-0.2,0.05

# $(call demo_pictures,FOLDER,SHAPE)
define demo_pictures
@mkdir -p $1
$(BUILD)/skc run examples/chart.sk $(DEMO_LENS) dst=$1/distorted.png --shape $2
$(BUILD)/skc run examples/lens.sk undistort src=$1/distorted.png $(DEMO_LENS) dst=$1/corrected.png --time
@echo "Wrote $1/distorted.png and $1/corrected.png"
endef

.PHONY: demo readme-pictures

demo:
	@scripts/setup.sh demo
	@$(MAKE) --no-print-directory -s -j$(JOBS) all
	$(call demo_pictures,$(DEMO),1200$(COMMA)1600)

readme-pictures: all
	$(call demo_pictures,docs/images,270$(COMMA)360)

COMMA := ,
