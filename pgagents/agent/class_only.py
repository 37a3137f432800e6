"""A classmethod that refuses to be called on an instance."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    class_only = classmethod
else:

    class class_only(classmethod):
        """`agent.load(path)` looks as if it changed `agent`, and would silently not."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return super().__get__(instance, owner)
            call = f"{type(instance).__name__}.{self.__func__.__name__}"

            def refuse(*args, **kwargs):
                raise TypeError(
                    f"{call} returns a new agent, so call it on the class and keep the result: "
                    f"agent = {call}(path)"
                )

            return refuse
