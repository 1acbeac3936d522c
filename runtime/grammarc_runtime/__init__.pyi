from .base.errors import (
    ArgumentError as ArgumentError,
    ArtifactError as ArtifactError,
    BudgetError as BudgetError,
    GrammarcError as GrammarcError,
    GrammarError as GrammarError,
    GrammarWarning as GrammarWarning,
    LimitError as LimitError,
    ModelError as ModelError,
    RejectionError as RejectionError,
    VocabularyError as VocabularyError,
)
from .base.limits import Limits as Limits
from .base.version import __version__ as __version__
from .integrations.for_llama import LlamaLogitsProcessor as LlamaLogitsProcessor
from .integrations.for_transformers import TransformersLogitsProcessor as TransformersLogitsProcessor
from .llama.entry import generate as generate, generate_many as generate_many, stream as stream
from .llama.model import Model as Model
from .masks.compiled import CompiledGrammar as CompiledGrammar, load as load
from .masks.matcher import Matcher as Matcher, fill_bitmasks as fill_bitmasks
from .masks.warming import warm_up as warm_up
from .search.results import Result as Result
from .tokens.vocabulary import Vocabulary as Vocabulary
