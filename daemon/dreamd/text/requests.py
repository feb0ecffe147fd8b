"""Recognises what people ask of a memory: "remember…", "forget…", "off the record" and "that's wrong"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dreamd.text.analysis import analyse
from dreamd.text.clean import one_line
from dreamd.text.lexicon import FOR_NOW, any_of
from dreamd.text.words import search_terms, sentences

_ALL_PROJECTS = (
    r"(?:for|in|across|on) (?:all|every|each|any)(?: of)?(?: my| our)?(?: other| future)? "
    r"(?:projects?|repos?|repositor(?:y|ies)|code ?bases?)"
)
_IN_ENGLISH = (
    r"(?:(?:can|could|would|will) you (?:please )?|I (?:want|need|would like|['’]d like) you to |just |do )?"
    r"(?:remember(?! (?:my|our|the)(?: \S+){1,3}\?)|memori[sz]e(?! \w+ (?:is|are) )"
    r"|(?:keep|bear) in mind|(?:do not|don['’]?t|never) forget"
    r"|(?:make a|take) note(?: of)?|note down"
    r"|note(?= that | for )(?: for (?:later|next time|the future))?"
    r"|for (?:future reference|the record|the future)(?=\s*[:,.!–—-])|(?:save|add) (?:this )?to (?:your )?memory)"
    r"(?: (?:this|that|these(?: \w+)?|the following)(?=\s*(?:[:.!]|$|for |in |across |globally|everywhere)))?"
    r"(?: for (?:later|next time|the future|future sessions))?"
    rf"(?P<everywhere> (?:{_ALL_PROJECTS}|globally|everywhere))?"
    r"(?:\s*[:,.!–—-]+\s*(?:that )?| that |$| (?!(?:to|when|what|how|why|where|who|if|me)\b))"
)
_PLEASE = r"(?:bitte|por favor|s['’]il (?:te|vous) pla[îi]t|per favore|пожалуйста|будь ласка|proszę|lütfen|tolong|hãy)"
# Each language has its verbs, and its word for "that".
_VERBS = (
    (r"merke? dir|merken sie sich|denke? (?:daran|dran)|vergiss nicht|merken", "dass"),
    (r"retiens|retenez|souviens-toi|souvenez-vous|rappelle-toi|rappelez-vous|n['’]oubliez? pas", "que |qu['’]"),
    (
        r"recuerd[ae]|acuérdate|no olvides|ten en cuenta|lembre(?:-se)?|lembra(?:-te)?|não (?:se )?esqueça",
        "(?:de )?que",
    ),
    (r"ricorda(?:ti)?|non dimenticare|tieni a mente", "che"),
    (r"onthoud?|vergeet niet", "dat"),
    (r"kom ihåg|husk", "att?"),
    (r"muista", "että"),
    (r"(?:za)?pamiętaj|(?:za)?pamatuj si", "[żž]e"),
    (r"(?:за)?помни(?:те)?|не забудь(?:те)?|(?:за)?пам['’ʼ]ятай(?:те)?", "что|що"),
    (r"(?:şunu )?(?:unutma|hatırla|aklında tut)", "ki"),
    (r"ingat(?:lah)?", "bahwa"),
    (r"(?:ghi )?nhớ", "rằng|là"),
    (r"تذكّ?ر|لا تنسَ?ى?", "أنّ?"),
    (r"याद (?:रखो|रखें|रखना|रखिए)", "कि"),
)
_IN_OTHERS = "|".join(
    rf"(?:{_PLEASE},? )?(?:{verbs})(?:,? {_PLEASE})?(?:,? (?:{that})(?: |(?<=[ '’]))|\s*[:,،]\s*)"
    for verbs, that in _VERBS
)
_JAPANESE = r"(?:覚えて|おぼえて|記憶して)(?:おいて|いて)?(?:ください|下さい|ね)?|忘れないで(?:ください)?"
_KOREAN = r"(?:꼭 )?기억(?:해 ?(?:줘요?|둬요?|두세요|주세요)|해(?!요)|하세요)|잊지 ?마(?:세요)?"
_UNSPACED = (
    r"(?:[请請](?:[帮幫]我|你)?|[帮幫]我|你?要|(?=.{2,3}[：:，,我]))(?:[记記](?:住|一下|下)|[别別]忘(?:了|[记記]))[：:，,]?\s*"
    rf"|(?:{_JAPANESE}|{_KOREAN})\s*[：:、,]\s*|(?:ช่วย|โปรด|กรุณา)?จำ(?:ไว้|เอาไว้)(?:ด้วย|นะ)*\s*(?:ว่า|:)\s*"
)
_ALONE = rf"(?:{_JAPANESE}|{_KOREAN}|(?:bitte )?merke? dir das(?: bitte)?|recuérdalo|запомни(?: это)?)\W*$"

OPENING_REQUEST = re.compile(f"{_IN_ENGLISH}|{_ALONE}|{_IN_OTHERS}|{_UNSPACED}", re.I)
CLOSING_REQUEST = re.compile(
    r"(?:[,;–—-] *(?:so |and )?(?:please )?(?:remember|don['’]?t forget) (?:that|this|it)"
    rf"|(?:と(?:いうことを)?|ことを|のを|を|ので)?、?(?:{_JAPANESE})"
    rf"|(?: (?:것을|걸|거))?,? ?(?:{_KOREAN})|[，,][请請]?[记記]住)[\s.!。！]*$",
    re.I,
)
# "Remember to push" is mostly for this once, so what follows must say when.
REMINDER = re.compile(r"(?:remember|(?:do not|don['’]?t|never) forget) to ", re.I)
FOR_ALL_PROJECTS_FIRST = re.compile(rf"(?:{_ALL_PROJECTS}|globally(?=[,:]))[,:]? +", re.I)
FOR_ALL_PROJECTS_LAST = re.compile(rf"\b{_ALL_PROJECTS}\W*$", re.I)
_IT = r"(?:(?:any of )?th(?:is|at)|what I(?:['’]m about to| just)? \w+(?: you)?)"
_OFF_THE_RECORD = re.compile(
    r"(?:^|(?<=[.!?,;] )|(?<=\n)|(?<=\bbut ))(?:(?:and|oh|actually|ok|please),? )*(?:(?:do not|don['’]?t|never) (?:"
    rf"(?:save|store|remember|record|memori[sz]e) {_IT}(?: anywhere)?|(?:note|write) {_IT} down"
    rf"|\w+ (?:{_IT}|it) (?:in|to|into) (?:your |the )?(?:memory|memories|notes))"
    r"|(?:keep|leave) (?:this|that|it) (?:out of (?:your |the )?(?:memory|notes)|off the record|between us)"
    r"|(?:this is |that was |strictly )?off the record"
    r")(?:,? (?:please|thanks|though))?(?=\s*(?:[,.:;!–—]|- |but\b|$))",
    re.I,
)

DENIAL = (
    r"(?:(?:that|this|it)(?:['’]?s| is| was)|you(?:['’]?re| are| got (?:that|it)| have (?:that|it))) "
    r"(?:all |just )?(?:wrong|incorrect|mistaken|outdated|out of date|not (?:quite )?(?:right|true|correct|it)|"
    r"no longer (?:true|right|correct))|(?:that|this) isn['’]?t (?:right|true|correct)|wrong|incorrect|correction"
    r"|not (?:true|quite)"
)
_LEAD = r"(?:(?:oh|ah|hm+|ugh|um|wait|sorry|actually|and|but|also|ok(?:ay)?|please|pls)\b[\s,:;.!-]*)*"
_DENIES = re.compile(rf"{_LEAD}(?:(?:no+|nope)\b[\s,.!–—-]*)*(?:{DENIAL})\s*(?:[,.:;!–—-]|$)", re.I)
_OBJECTS = re.compile(
    rf"{_LEAD}(?:(?:no+|nope|nah|again|stop|not like that)\s*[,.:;!–—-]|no+ (?=use|don|do not|please)|stop \w+ing\b"
    r"|(?:(?:as|like) )?I(?:['’]ve| have)? (?:already |just )?(?:said|told you|asked you)\b|how many times\b)",
    re.I,
)
_DIRECTS = re.compile(
    r"\b(?:us(?:e|ing)|not|don['’]?t|never|always|stop|instead|rather|only|before|after|first|without|should|must)\b",
    re.I,
)
_RETORT = re.compile(
    r"^not \w+(?: \w+)?[.,!]|, not\b|\binstead\b|\brather than\b|^(?:please )?don['’]?t [^,.]+[,.;] ", re.I
)
_LONGEST_RETORT, _LONGEST_TARGET, _WORDS_OF_THANKS = 150, 1000, 3
_FORGET = re.compile(
    rf"{_LEAD}(?:(?:can|could|would|will) you (?:please )?|you can |I (?:want|need|['’]d like) you to |just )?"
    r"(?:forget|stop remembering|(?:do not|don['’]?t) remember(?= that\b))"
    r"(?: (?P<subject>(?:what(?:ever)?|everything|anything|all)"
    r"(?: (?:that )?(?:I|we|you)(?:['’]ve| have)? \w+(?: you)?)?"
    r" about|(?=(?:my|our|where) ))| (?P<loose>about|the)\b| (?:the fact )?that\b| what I (?:just )?said\b|:)"
    r"\s*(?:I (?:ever )?(?:said|told you|mentioned)(?: that)? ?)?(?P<target>(?:[^,;?!–—]|,(?=\d))*)",
    re.I,
)
_FOR_NOW = any_of(FOR_NOW, "yet")


@dataclass(frozen=True)
class Forgetting:
    """A request to forget."""

    quote: str
    target: str
    """It is empty for a bare "forget that", which means what was just said."""
    intent: Literal["forget", "forget-subject", "drop-subject"]
    """The target is a statement, a whole subject, or the X of "forget about X", which often only ends a task."""


def off_the_record(message: str) -> Literal["this", "previous", "next"] | None:
    """Tells which of their turns a person asks not to have saved, besides the one in which they ask."""
    if not (found := _OFF_THE_RECORD.search(message)):
        return None
    if len(message.split()) - len(found[0].split()) > 3:
        return "previous" if not found.start() and re.search(r"\b(?:that|just)\b", found[0]) else "this"
    return "next" if "about to" in found[0] or message.endswith(":") else "previous"


def denies(message: str) -> bool:
    """Tells whether the message opens by calling something wrong."""
    return bool(_DENIES.match(message.lstrip()))


def objects(message: str) -> bool:
    """Tells whether the message opens with a denial or a protest, such as "no, …" or "I told you"."""
    return denies(message) or bool(_OBJECTS.match(message.lstrip()))


def turns_down(message: str, reply: str) -> bool:
    """Tells whether the message is a short "not that, this" about something in the assistant's last reply."""
    if len(message) > _LONGEST_RETORT or not _RETORT.search(message) or _FOR_NOW.search(message):
        return False
    return bool(analyse(message).denied.intersection(search_terms(reply[-2000:])))


def directs(statement: str) -> bool:
    """Tells whether a correction says how things are to be done, and not merely what to do next."""
    return bool(_DIRECTS.search(statement))


def asks_to_forget(sentence: str) -> bool:
    return bool(_FORGET.match(sentence))


def forgettings(message: str) -> Iterator[Forgetting]:
    """Yields the message's requests to forget, except those that are only for now."""
    for sentence in sentences(message) if re.search("forget|remember", message, re.I) else ():
        if (match := _FORGET.match(one_line(sentence))) and not _FOR_NOW.search(sentence):
            target = match["target"][:_LONGEST_TARGET].rstrip(" .。").removesuffix(" please")
            # "Forget our deploy script, just run it by hand" goes on to the real request.
            goes_on = len(one_line(sentence)[match.end() :].split()) > _WORDS_OF_THANKS
            if match["loose"] or (match["subject"] == "" and goes_on):
                yield Forgetting(sentence, target, "drop-subject")
            else:
                yield Forgetting(sentence, target, "forget" if match["subject"] is None else "forget-subject")
