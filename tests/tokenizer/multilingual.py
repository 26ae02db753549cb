"""Text that tells one way of splitting from another. The sentences were written by a model."""

import random

SENTENCES = [
    "The ferry's late again, so we'll wait; I'M told they'VE sold 1234567 tickets at $4.50 each.",
    "Größere Äpfel kosten 12,80 €. L'ÉCOLE ferme à 17 h, n'est-ce pas ? ¿Cuántos años? ¡Ñandú!",
    "İstanbul'da yağmur var, Ayşe'den haber yok. Chiếc thuyền nhỏ rời bến lúc 6 giờ sáng.",
    "Вчера МЫ купили 25 кг яблок для ВКонтакте-сообщества. Το ΠΛΟΙΟ φεύγει στις 8; Ίσως όχι.",
    "今天下午3点，我们在图书馆见面。“别迟到！”他说：票价是１２０元…—好吗？𠮷野家㐀ㄅㄆㄇ︰",
    "\u3000\u3000時々、コーヒーを２杯飲みます。ｶﾀｶﾅとiPhone15も「大丈夫」です\u3000〇",
    "내일 아침 7시에 서울역에서 만나요, ㅋㅋㅋ 커피2잔 주세요. \u1112\u1161\u11ab글",
    "وصلَ القطارُ في الساعة ٠٩٤٥١، ثم غادر. می\u200cخواهم ۱۲۳۴ کتاب بخرم۔ שָׁלוֹם לכולם",
    "कल सुबह १२३४५ लोग स्टेशन पहुँचे। क्\u200dष আমি ভাত খাই। நாளை மழை பெய்யும்.",
    "พรุ่งนี้เราจะไปตลาดน้ำ ๒๕๖๗ ສະບາຍດີ សួស្តី မင်္ဂလာပါ ሰላም ለዓለም გამარჯობა Բարեւ",
    "👩\u200d🔬 🇫🇮 ❤\ufe0f x² ≤ ½ + Ⅻ ± 3°, cafe\u0301 ǅungla ʻokina \ue000 a\u00adb \x01\x7f",
    'def parseHTTPHeader(self):\r\n\treturn {"maxAge": [1,  20000], "url": "a://b/c"};\n\n// ~/x',
    "if (a|b) {\n        x = `~y` ^ 0x1F;\n}\n/* v1.20.3000px */   <sentinel:12> IMGIMGABZ",
]
FRAGMENTS = [" ", "  ", "\n", "\r\n", "\t", "the", " the", "Hello", "camelCase", "HTTPServer", "'s"]
FRAGMENTS += ["'LL", "7", "2024", "1234567", ".", "...", "/", "`", "$", "é", "ñ", "好", "한", "😊"]
FRAGMENTS += ["привет", "。", "٣", "_", '{"', "\u00a0", "self", "json", "e\u0301", "<s>", "</s>"]
FRAGMENTS += ["É", "か", "ก่", "कि", "\u200c", "[", "<", "~", "，", "\u3000", "\u2003", "\x85", "\r"]


def mixed_text(seed, count):
    """The sentences, long runs of spaces, then `count` fragments and words in random order."""
    words = " ".join(SENTENCES).split(" ")
    shuffled = random.Random(seed).choices(FRAGMENTS * 6 + words, k=count)
    runs = "".join(" " * length + "x" for length in (3, 5, 9, 70, 600))
    return "\n".join(SENTENCES) + runs + "".join(shuffled)
