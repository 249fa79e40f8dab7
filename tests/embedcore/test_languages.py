"""The stop lists drop function words, and keep content words."""

import hashlib

import pytest
import stop_words

from embedcore.errors import InputError
from embedcore.languages import (
    guess_stop_words,
    is_stop_list_name,
    languages,
    stop_list,
    stop_list_names,
)
from embedcore.tokenizer import Tokenizer

# For each language, a text and the words that are left of it. The texts are model-written.
KEPT = {
    "arabic": ("هذا هو الوقت في عام ثلاثة", "الوقت عام ثلاثة"),
    "bulgarian": ("Това е нов екип за живот и време", "нов екип живот време"),
    "catalan": ("L'ús d'un pot llarg és de l'Estat", "ús pot llarg estat"),
    "chinese": ("这 是 我们 的 小 人", "小 人"),
    "czech": ("To je nový design a dobrý článek", "nový design dobrý článek"),
    "danish": ("Det er en have med en mine", "have mine"),
    "dutch": ("Het haar en de was zijn bij een meer", "haar was meer"),
    "finnish": ("Se on uusi ja pieni, mutta ei voi", "uusi pieni voi"),
    "french": ("Qu’il a l'or d'été, jusqu'à ce T-shirt en M", "or été t shirt m"),
    "german": ("Die Waren sind auf dem Weg, daß wir zwei machen", "waren weg zwei machen"),
    "greek": ("ΤΟ ΣΠΙΤΙ ΤΗΣ είναι από ξύλο", "σπιτι ξύλο"),
    "gujarati": ("આ નવું કાર્ય છે અને તે નાનું નથી", "નવું કાર્ય નાનું"),
    "hebrew": ("זאת דרך של בית עם גן", "דרך בית גן"),
    "hindi": ("यह घर उनके वर्ग में नहीं है, सिर्\u095e दो हैं", "घर वर्ग दो"),
    "hungarian": ("Ő és az új cikk nagy, de nem jó", "új cikk nagy jó"),
    "indonesian": ("Ini adalah meja kecil yang lama dan dekat", "meja kecil lama dekat"),
    "italian": ("Il lavoro dell'uomo è un’arte dello Stato nuovo", "lavoro uomo arte stato nuovo"),
    "japanese": ("これ は 私 の 赤い 靴 です", "赤い 靴"),
    "korean": ("그리고 이 아이 는 여덟 일 입니다", "아이 여덟 일"),
    "malaysian": ("Ini ialah kesan pertama kepada orang itu", "kesan pertama orang"),
    "norwegian": ("Det er en vår som ikke kom", "vår kom"),
    "persian": ("این خانه بزرگ است و اين آخر می‌شود", "خانه بزرگ آخر"),
    "polish": ("To są nowe buty na dwa lata, które mu daleko", "nowe buty dwa lata daleko"),
    "portuguese": ("O trabalho do povo é novo no estado", "trabalho povo novo estado"),
    "romanian": ("Este într-un oraș mare și nou, şi în mai", "oraș mare nou mai"),
    "russian": ("Это её жизнь и время, а не два года", "жизнь время два года"),
    "slovak": ("A to je nový dom, ktorý bol prvý", "nový dom prvý"),
    "spanish": ("El nuevo trabajo del estado es largo y bajo", "nuevo trabajo estado largo bajo"),
    "swedish": ("Det är en liten och enkel vara för fem dagar", "liten enkel vara fem dagar"),
    "turkish": ("BAZI evler İÇİN Ankara'nın yüz kremi MI", "evler ankara yüz kremi"),
    "ukrainian": ("Це її життя і день, а не два", "життя день два"),
    "vietnamese": ("Chúng tôi có thể ăn ở nhà của công chúng", "chúng ăn nhà công"),
}


def test_every_list_has_a_text():
    assert stop_list_names() == sorted([*KEPT, "english", "scikit-learn"])


@pytest.mark.parametrize("language", KEPT)
def test_a_list_drops_function_words_only(language):
    text, kept = KEPT[language]
    tokenizer = Tokenizer(language=language).with_stop_words(stop_list(language))
    assert list(tokenizer.bag(text)) == kept.split()


@pytest.mark.parametrize("name", ["words", "words_v1", "whitespace"])
@pytest.mark.parametrize("language", KEPT)
def test_each_tokenizer_drops_every_word_of_a_list(language, name):
    words = stop_list(language)
    tokenizer = Tokenizer(name, language=language).with_stop_words(words)
    assert [word for word in words if tokenizer.bag(word)] == []


@pytest.mark.parametrize("language", KEPT)
def test_earlier_runs_keep_their_lists(language):
    assert is_stop_list_name(language) and is_stop_list_name(f"{language.title()}_v1")
    assert stop_list(f"{language}_v1") == stop_words.get_stop_words(language)
    assert f"{language}_v1" not in languages()


@pytest.mark.parametrize("name", ["english_v1", "scikit-learn_v1", "spanish_v2", "es", "_v1"])
def test_another_name_is_refused(name):
    assert not is_stop_list_name(name)
    with pytest.raises(InputError, match="one of arabic, bulgarian"):
        stop_list(name)


def test_the_english_list_stays_as_stored_runs_had_it():
    words = " ".join(sorted(stop_list("english")))
    assert hashlib.sha256(words.encode()).hexdigest()[:16] == "1c368a89e5ab25b1"


def test_filler_is_still_found_by_the_long_lists():
    assert {"nuevo", "trabajo"} < guess_stop_words({"nuevo": 5, "los": 3, "ejemplo": 2})
