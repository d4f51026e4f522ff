// The ISPC peers. Each does one row, or one run of bodies; threads.c shares those out.

export void mandelbrot_row(uniform int y, uniform int size, uniform float corners[4],
                           uniform int limit, uniform int steps[])
{
    uniform float dx = (corners[2] - corners[0]) / size, dy = (corners[3] - corners[1]) / size;
    uniform float ci = corners[1] + y * dy;
    foreach (x = 0 ... size) {
        float cr = corners[0] + x * dx, re = 0, im = 0;
        int n;
        for (n = 0; n < limit; n++) {
            if (re * re + im * im > 4)
                break;
            float next_re = re * re - im * im, next_im = 2 * re * im;
            unmasked {
                re = next_re + cr;
                im = next_im + ci;
            }
        }
        steps[y * size + x] = n;
    }
}

// `lens` is k.x, k.y, centre.x, centre.y and the radius.
export void lens_row(uniform int y, uniform int size, uniform float lens[5],
                     const uniform float src[], uniform float dst[])
{
    uniform float oy = y - lens[3], kx = lens[0], ky = lens[1], cx = lens[2], cy = lens[3];
    uniform float square = lens[4] * lens[4];
    foreach (x = 0 ... size) {
        float ox = x - cx;
        float r2 = (ox * ox + oy * oy) / square;
        float scale = 1 + r2 * (kx + r2 * ky);
        int sx = clamp((int)ceil(cx + ox * scale - 0.5f), 0, size - 1);
        int sy = clamp((int)ceil(cy + oy * scale - 0.5f), 0, size - 1);
#pragma ignore warning(perf)
        dst[y * size + x] = src[sy * size + sx];
    }
}

export void nbody_run(uniform int first, uniform int end, uniform int count,
                      uniform float softening, const uniform float bodies[], uniform float pull[])
{
#pragma ignore warning(perf)
    foreach (i = first ... end) {
        float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];
        float px = 0, py = 0, pz = 0;
        for (uniform int j = 0; j < count; j++) {
            float dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
            float r = rsqrt(softening + dx * dx + dy * dy + dz * dz);
            float force = bodies[4 * j + 3] * r * r * r;
            px += dx * force;
            py += dy * force;
            pz += dz * force;
        }
        pull[3 * i] = px;
        pull[3 * i + 1] = py;
        pull[3 * i + 2] = pz;
    }
}
