"""The form's fields, which a browser posts as flat names, as a typed patient."""

from collections.abc import Mapping

from hepafed.scoring.typed_patient import TypedPatient


def typed_from(fields: Mapping[str, str]) -> TypedPatient:
    """A field is named by its section and its variable, as in "values:age"."""

    def section(prefix: str) -> dict[str, str]:
        named = ((key.partition(":"), text) for key, text in fields.items())
        return {
            name: text
            for (start, _, name), text in named
            if start == prefix and 0 < len(name) <= 200
        }

    return TypedPatient(values=dict(section("values")), units=section("units"))
