"""The English that papers in every field share, and so that names no field's terms."""

_FUNCTION_WORDS = """
    a about above across after again against al all almost along already also although always am
    among amongst an and another any are around as at be because been before behind being below
    besides between beyond both but by can cannot could despite did do does doing done down due
    during each eg either else enough et etc even ever every few fewer for from further furthermore
    had has have having he hence her here herein hereby him his how however i ie if in inside
    instead into is it its itself just least less like many may me might more moreover most much
    must my neither never nevertheless no none nonetheless nor not now of off often on once one ones
    only onto or other others otherwise our ours out outside over own per perhaps plus quite rather
    same several shall she should since so some sometimes still such than that the their them
    themselves then there thereafter thereby therefore these they this those though through
    throughout thus to today together too toward towards under unless unlike until up upon us versus
    very via vs was we well were what when where whereas whereby whether which while whilst who whom
    whose why will with within without would yet you your
    two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty
    sixty seventy eighty ninety hundred hundreds thousand thousands million millions half twice
    first second third fourth next last cm dl hr kg mcg mg microg min ml mm mmhg mmol ng
"""
# Each also stands for its forms in -s, -ed and -ing.
_VERBS = """
    accomplish accord achieve adapt add address administer adopt affect aim alleviate allow analyse
    analyze appear apply argue arise ask assess assign assist associate assume attempt attend avoid
    become begin believe bring call carry characterise characterize choose collect combine come
    compare compose comprise concern conclude conduct confirm consider consist constitute contain
    continue contribute convey correspond create define deliver demonstrate depend depict derive
    describe detect determine develop differ discover discuss distinguish eliminate emerge employ
    enable encourage enhance enrol enroll ensure establish evaluate examine exceed exhibit exist
    expect explain exploit explore extend facilitate find follow gather generate get give go happen
    help highlight identify illustrate implement imply improve include incorporate indicate inform
    inspire integrate intend interpret introduce investigate involve keep know let leverage look
    maintain make maximize minimize motivate need observe obtain occur offer outperform overcome
    participate perform permit pose predict prefer present preserve prevent produce promise propose
    prove provide publish raise reach receive recommend recruit reduce refer reflect regard relate
    rely remain remove report represent require result reveal see seek seem select serve show
    showcase solve specify study suffer suggest summarise summarize tackle take tend think tolerate
    treat try undergo understand undertake use utilise utilize validate vary verify visualise
    visualize want warrant
"""
_OTHER_FORMS = """
    arose based became began begun brought build builds built came chose chosen constructed
    constructing focused focuses focusing found gave given gone got influencing kept knew known led
    made occurred occurring preferred proven referred said saw seen shown sought taken thought took
    undergone understood undertaken underwent went works yielded yielding yields
"""
_JUDGEMENTS = """
    able accurate additional adequate appropriate arbitrary available best better broad broader
    capable certain challenging comparable comprehensive considerable conventional crucial detailed
    different difficult distinct diverse earlier easier easy effective efficacious efficient
    eligible entire equal excellent extensive faster feasible final former full fundamental future
    good great greater greatest helpful higher highest ideal important initial innovative
    interesting intuitive larger largest latest latter likely limited little longer main meaningful
    modern necessary new newer novel numerous original overall particular popular possible powerful
    practical precise preliminary previous prior prominent proper real-world recent relevant
    reliable remarkable representative respective robust safe scalable shorter significant similar
    smaller so-called sophisticated state-of-the-art straightforward strong subsequent substantial
    successful sufficient suitable superior typical unclear underlying unique unknown useful
    valuable various versatile wide widespread worldwide worse
"""
# What a paper says of itself, and the labels of an abstract's parts. Plurals count too.
_FILLERS = """
    ability abstract advantage amount applicability approach article aspect author background
    benefit capability challenge conclusion contribution copyright difference discussion
    effectiveness elsevier example experiment extent fact finding framework goal idea implication
    importance insight introduction issue kind limitation literature ltd manner method methodology
    number objective opportunity overview paper possibility presence purpose reason researcher
    respect review role scenario solution springer strategy survey technique tool use usefulness
    utility variety way wiley
"""
# These may be part of a term, as in "transfer function", but make none by themselves.
_COMMON_WORDS = """
    access accuracy action active activity acute addition adult advance advanced adverse age agent
    aid algorithm alteration alternative analysis analyst analytical animal application area
    assessment assignment association attention attribute average barrier base baseline basic basis
    behavior behaviour blind block burden care case category cause center centre change channel
    characteristic characterization choice chronic class clinical cohort collection combination
    comment common community comparative comparison complex complexity complication component
    computation computational concept conceptual condition confidence consequence construction
    content context contextual contrast control controlled correction correlation corrigendum cost
    country course criterion cross crossover current daily data database dataset day decrease
    decreased definition degree demand description design destination detail detection development
    diagnosis direction disease disorder distribution domain dose double drug duration early
    editorial effect efficacy efficiency effort element emphasis empirical end endpoint environment
    erratum error essential estimate evaluation event evidence evolution experience experimental
    expert exploration exploratory extension factor fast feasibility feature feedback female field
    flexible focus form formation frequency function gain gap general generation global group
    guideline h health high history hour human hypothesis identification impact implementation
    improved improvement incidence increase increased index indicator individual influence
    information input inspection instance integration interactive interest interface interpretation
    interval intervention investigation item journal key knowledge lack large layer lesson letter
    level life line link living local location long longitudinal loss low lower major majority male
    man management material mathematical mean measure measurement mechanism median medical
    medication men meta metric micro mild minute model modeling modelling moderate month multicenter
    multicentre multiple name nature negative non normal numerical object observation observational
    odds offs old online operation option order origin outcome output pair parameter part
    participant patient pattern people percent percentage performance period person perspective
    phase phenomenon pilot placebo point population position positive post potential practice
    practitioner pre precision prediction predictor presentation prevalence prevention primary
    principle problem procedure process product profile program project property proportion
    prospective protocol prototype publication qualitative quality quantitative question
    questionnaire randomised randomized range rate ratio raw real recommendation recovery reduced
    reduction reference regimen region relation relationship relative reply requirement research
    resource response retrospective right risk room safety sample scale scheme scientific score
    search secondary section sectional selection sequence series set setting severe severity short
    side significance simple single site situ situation size small source space specific
    specification stage standard state statistical step structure subject subset success support
    symptom synthetic system systematic target task technology term test theoretical theory
    therapeutic therapy time toolkit total trade traditional treatment trend trial type unit update
    usage user validation value variable variation version view vitro vivo week woman women word
    work world year
"""
_LIGHT_NOUNS = "dose group information parameter participant patient research subject volunteer"
_BEFORE_PREDICATE = """
    also are be been being can cannot could i is it may might more most must not should that they
    to very was we were which who will would
"""


def _inflected(verb: str) -> list[str]:
    stem = verb.removesuffix("e")
    if verb.endswith("y") and verb[-2] not in "aeiou":
        return [verb, f"{verb[:-1]}ies", f"{verb[:-1]}ied", f"{verb}ing"]
    return [verb, f"{verb}s", f"{verb}es", f"{stem}ed", f"{stem}ing"]


# No term holds one of these, unless an abbreviation's definition does.
STOP_WORDS = frozenset(_FUNCTION_WORDS.split()).union(
    *map(_inflected, _VERBS.split()), *map(str.split, (_OTHER_FORMS, _JUDGEMENTS))
)
FILLERS = frozenset(_FILLERS.split())
COMMON_WORDS = frozenset(_COMMON_WORDS.split())
# These add nothing at the end of a phrase: "heart failure patients".
LIGHT_NOUNS = frozenset(_LIGHT_NOUNS.split())
# And these add nothing to a word that is a term: "olanzapine treatment".
USES = frozenset(["administration", "agent", "drug", "monotherapy", "therapy", "treatment"])
# What follows one of these is a verb or an adjective, and no name.
BEFORE_PREDICATE = frozenset(_BEFORE_PREDICATE.split())
# A stop word, unless it is one of the nouns with these endings
ADVERB = r"^[a-z-]{3,}ly$"
NOUN_IN_LY = (
    r"(family|anomaly|assembly|supply|megaly|cephaly|dactyly|fly|poly|elderly|early|jelly)$"
)
ABSTRACT_NOUN = r"(ion|ment|ity|ness|ing|[ae]nce|age)$"
ADJECTIVE = r"(al|ic|ble|ous|ar|ive|ory)$"
# British spellings and the American ones that stand for both
AMERICAN = {
    r"(\w{3})is(ation|ed|ing|er)$": "${1}iz${2}",
    r"(col|tum|behavi|neighb|lab|fav|flav|vap|od)our(al|hood)?$": "${1}or${2}",
    r"logue$": "log",
    r"^oe(\w{3})": "e${1}",
    r"ae(m|d|sth)": "e${1}",
}
