from .compiling.compiler import compile as compile
from .compiling.warming import warm_up as warm_up
from .from_runtime import (
    ArgumentError as ArgumentError,
    ArtifactError as ArtifactError,
    BudgetError as BudgetError,
    CompiledGrammar as CompiledGrammar,
    GrammarcError as GrammarcError,
    GrammarError as GrammarError,
    GrammarWarning as GrammarWarning,
    LimitError as LimitError,
    Limits as Limits,
    LlamaLogitsProcessor as LlamaLogitsProcessor,
    Matcher as Matcher,
    Model as Model,
    ModelError as ModelError,
    RejectionError as RejectionError,
    Result as Result,
    TransformersLogitsProcessor as TransformersLogitsProcessor,
    Vocabulary as Vocabulary,
    VocabularyError as VocabularyError,
    __version__ as __version__,
    fill_bitmasks as fill_bitmasks,
    load as load,
)
from .grammar import Grammar as Grammar
from .grammar.composition import (
    one_of as one_of,
    repeat as repeat,
    sequence as sequence,
    substring as substring,
)
from .inference import (
    choose as choose,
    generate as generate,
    generate_many as generate_many,
    stream as stream,
)
from .inference.conversation import chat as chat
from .serving.batches import BatchGenerator as BatchGenerator
from .syntax import parse as parse
from .syntax.lazy import lazy as lazy
from .tools.tool_calls import ToolCalls as ToolCalls
