"""How people ask for something to be remembered, everywhere or not at all."""

import re
from typing import Literal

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
# For each language: the verbs, and its "that".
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


def off_the_record(message: str) -> Literal["this", "previous", "next"] | None:
    """Tells which of their turns a person asks not to have saved, besides the one in which they ask."""
    if not (found := _OFF_THE_RECORD.search(message)):
        return None
    if len(message.split()) - len(found[0].split()) > 3:
        return "previous" if not found.start() and re.search(r"\b(?:that|just)\b", found[0]) else "this"
    return "next" if "about to" in found[0] or message.endswith(":") else "previous"
