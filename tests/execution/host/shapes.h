/* Included twice by stream_syntax.sk. */
#pragma once

typedef struct {
    float gain;
    int offset;
} Settings;

const float3 luma = float3(0.25, 0.5, 0.25);

kernel void adjust(float v<>, Settings settings, out float result<>) {
#define BIAS 0
    result = v * settings.gain + settings.offset + dot(luma, float3(BIAS));
}
