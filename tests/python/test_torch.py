"""PyTorch on the CPU. Its parts share a process, since importing it takes longer than most."""

from torch_autograd import Recording  # noqa: F401
from torch_calls import Tensors  # noqa: F401
from torch_gradcheck import Gradcheck  # noqa: F401
from torch_graphs import Graphs  # noqa: F401
