from fastapi import APIRouter

from newsmill.serving.service import Service


def add(routes: APIRouter, service: Service) -> None:
    pass
