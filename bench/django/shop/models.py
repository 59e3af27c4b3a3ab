from django.db import models


class Order(models.Model):
    total = models.IntegerField(default=10)
    payments = models.IntegerField(default=0)


class Payment(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)
    amount = models.IntegerField()
