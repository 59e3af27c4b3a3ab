"""A usual project. Only its database differs from one contender to the next."""

import json
import os

DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"])}
WORK_S = float(os.environ["SHOP_WORK_MS"]) / 1000

SECRET_KEY = "only for the benchmark"
ALLOWED_HOSTS = ["localhost"]
INSTALLED_APPS = ["shop"]
MIDDLEWARE = ["django.middleware.security.SecurityMiddleware",
              "django.middleware.common.CommonMiddleware"]
ROOT_URLCONF = "shop.views"
