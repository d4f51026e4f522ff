"""ptxas accepts every example's PTX for the oldest GPU, and spills no register on the H100."""

import re

import harness


@harness.needs("ptxas")
class Assembly(harness.TestCase):
    def assemble(self, source, arch, *flags):
        self.skc(source, *flags, "--emit=ptx", "-o", "example.ptx")
        ptxas = harness.find_tool("ptxas")
        return self.command(ptxas, "-v", f"-arch={arch}", "example.ptx", "-o", "example.cubin")

    def test_plain_code_assembles_for_the_oldest_gpu(self):
        for source in sorted(harness.EXAMPLES.glob("*.sk")):
            with self.subTest(source.name):
                self.assemble(source, "sm_75", "-O0")

    def test_no_kernel_spills(self):
        for source in sorted(harness.EXAMPLES.glob("*.sk")):
            with self.subTest(source.name):
                report = self.assemble(source, "sm_90").stderr
                kernels = re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores", report)
                self.assertTrue(kernels, report)
                self.assertEqual([name for name, spilt in kernels if int(spilt)], [])
